"""`bench speed`. Nothing else imports this."""
