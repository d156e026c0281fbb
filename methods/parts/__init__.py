"""Terms and models that several methods share."""
