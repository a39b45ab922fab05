"""Where a benchmark's runs are carried out: in local processes, or on a Ray cluster."""
