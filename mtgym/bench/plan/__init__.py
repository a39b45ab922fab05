"""From a configuration to jobs: `config`, then `tasks`, their `starts` and `rows`, then `jobs`."""
