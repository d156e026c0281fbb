"""Which code a fit runs on: finding it, fingerprinting it and carrying it to a worker. No torch."""
