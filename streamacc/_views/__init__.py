"""What the terminal and the page both say of a domain, so that they never differ."""
