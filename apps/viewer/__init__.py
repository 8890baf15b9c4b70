"""The viewer in the browser: its page, and the routes that edit a case of a results folder or of a server."""
