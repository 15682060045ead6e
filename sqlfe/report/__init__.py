"""What a search found, as plain data, and then as a web page or terminal text."""
