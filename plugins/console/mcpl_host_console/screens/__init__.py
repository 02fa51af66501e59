"""One module for each screen, with the functions behind its pages and its actions."""
