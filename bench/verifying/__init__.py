"""`bench verify`: whether training a folder's final fits again gives its figures."""
