"""Tables, and the sentences around them, ready for any format."""
