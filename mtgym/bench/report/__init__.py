"""From a benchmark's results to its page, tables and plots."""
