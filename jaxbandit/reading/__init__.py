"""Tables and numbers as people save and type them."""
