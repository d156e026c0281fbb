"""`bench verify` checks whether training a folder's final fits again gives the scores that the folder claims."""
