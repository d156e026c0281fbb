"""The names under which release 0.2.0 pickled its models. Nothing imports these but `pickle`."""
