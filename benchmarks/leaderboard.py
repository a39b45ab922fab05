"""Draw the suite's picture for the manual, and print the table that its pages show."""

from pathlib import Path

from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.formats import markdown
from mtgym.bench.report.leaderboard import leaderboards
from mtgym.bench.report.leaderboard_views import ranking_table
from mtgym.bench.report.plots import leaderboard_plot, rendered
from mtgym.bench.suite import Suite

PICTURE = Path(__file__).parents[1] / "docs/images/leaderboard.png"

if __name__ == "__main__":
    boards = leaderboards(analyse(Suite.open("core").results))
    PICTURE.write_bytes(rendered(leaderboard_plot(boards[0]), "png")[0])
    print(markdown("core", [], map(ranking_table, boards)))
