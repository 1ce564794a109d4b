"""Writes a run's own report, with its diagnosis and the plots of its training."""

from paceline.diagnosis.diagnosing import examine
from paceline.diagnosis.history import History
from paceline.diagnosis.plots import training_plots
from paceline.reports.report import write_run_page
from paceline.reports.tables import Table
from paceline_services.records.directory import RunDirectory, Status


def write_diagnosed_page(directory: RunDirectory, summary: Status) -> list[str]:
    """Writes the page, and returns a line for each serious finding."""
    history = History(directory, summary)
    findings, passed = diagnosis = examine(history)
    table = Table(["severity", "check", "evidence", "what to try"])
    table.rows += [[f["severity"], f["check"], f["evidence"], f["advice"]] for f in findings]
    table.rows += [["passed", ", ".join(passed), None, None]] if passed else []
    write_run_page(directory, summary, {"diagnosis": table}, training_plots(history))
    return diagnosis.serious
