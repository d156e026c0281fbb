"""The built-in methods, written against `mnar.methods` alone. A file dropped here is found by itself."""
