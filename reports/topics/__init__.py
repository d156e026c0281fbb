"""The report's topics. Each file has one topic's statistics, sentences, table and figure."""
