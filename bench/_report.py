def write_report(out, shown=None):
    pass
