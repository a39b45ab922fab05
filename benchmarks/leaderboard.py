"""Redraw the suite's profile for the manual, and print its tables as Markdown."""

from pathlib import Path

from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.formats import markdown
from mtgym.bench.report.plots import profile_plot, rendered
from mtgym.bench.report.profile import first_sections, profile_tables
from mtgym.bench.report.tables import ranking_table, summary
from mtgym.bench.suite import Suite

PICTURE = Path(__file__).parents[1] / "docs/images/leaderboard.png"

if __name__ == "__main__":
    results = Suite.open("core").results
    tracks = first_sections(analyse(results))
    PICTURE.write_bytes(rendered(profile_plot(tracks, suite=results.suite), "png")[0])
    tables = [*profile_tables(tracks), *map(ranking_table, tracks)]
    print(markdown(results.title, [summary(results)], (each for each in tables if each.groups)))
