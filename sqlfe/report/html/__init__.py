"""A summary as one web page."""
