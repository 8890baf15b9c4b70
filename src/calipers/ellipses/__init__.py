"""What the tasks that measure an ellipse share: finding, checking, drawing and correcting it, and reading its label."""
