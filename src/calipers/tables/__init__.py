"""Reading tables as spreadsheets save them, and writing them."""
