"""Builds Grafana's dashboards from the panels, with Grafana's own SDK."""

from typing import Any

from grafana_foundation_sdk.builders import (
    barchart,
    common,
    dashboard,
    prometheus,
    timeseries,
    trend,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import VisibilityMode, VizOrientation
from grafana_foundation_sdk.models.dashboard import (
    DashboardLinkType,
    DataSourceRef,
    DataTransformerConfig,
    DynamicConfigValue,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from paceline_services.dashboards.panels import DASHBOARDS, Panel

_SOURCE = DataSourceRef("prometheus", "paceline")
_TAG = "paceline"


def _legend() -> common.VizLegendOptions:
    return common.VizLegendOptions().show_legend(True)


def _bars(panel: Panel) -> barchart.Panel:
    bars = barchart.Panel().x_field(panel.against).orientation(VizOrientation.HORIZONTAL)
    return bars.axis_soft_min(0).axis_soft_max(0).show_value(VisibilityMode.ALWAYS)


def _against_label(panel: Panel) -> trend.Panel:
    """Turns the query's rows into a column for each line, in the order of the label's numbers."""
    axis = f"{panel.against}\\{panel.line}"  # As Grafana names the matrix's first column.
    steps = {
        "groupingToMatrix": {
            "rowField": panel.against,
            "columnField": panel.line,
            "valueField": "Value",
            "emptyValue": "null",
        },
        "convertFieldType": {"conversions": [{"targetField": axis, "destinationType": "number"}]},
        "sortBy": {"sort": [{"field": axis}]},
    }
    return (
        trend.Panel()
        .transformations([DataTransformerConfig(name, options=how) for name, how in steps.items()])
        .x_field(axis)
        .override_by_name(axis, [DynamicConfigValue("unit", "short")])
        .span_nulls(True)
        .show_points(VisibilityMode.ALWAYS)
        .legend(_legend())
    )


def _panel(panel: Panel) -> Any:
    query = prometheus.Dataquery().ref_id("A").expr(panel.query)
    query.legend_format(f"{{{{{panel.line}}}}} {panel.legend}".strip())
    drawn: Any
    if panel.against == "time":
        drawn = timeseries.Panel().legend(_legend()).with_target(query.range())
    else:
        drawn = _bars(panel) if panel.against == "variant" else _against_label(panel)
        drawn.with_target(query.instant().format(PromQueryFormat.TABLE))
    drawn.title(panel.title).description(panel.description).unit(panel.unit)
    return drawn.datasource(_SOURCE).span(8).height(8)


def dashboard_json(name: str) -> str:
    title, panels = DASHBOARDS[name]
    others = dashboard.DashboardLink("Dashboards").type(DashboardLinkType.DASHBOARDS).tags([_TAG])
    board = (
        dashboard.Dashboard(f"Paceline: {title}")
        .uid(f"paceline-{name}")
        .tags([_TAG])
        .refresh("10s")
        .time("now-24h" if name == "scaling" else "now-1h", "now")  # A study takes hours.
        .link(others.keep_time(True).include_vars(True))
        # Grafana adds the chosen labels to each query itself, so none holds a user's text.
        .with_variable(dashboard.AdHocVariable("filters").label("Only").datasource(_SOURCE))
    )
    for number, panel in enumerate(panels, 1):
        board.with_panel(_panel(panel).id(number))
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"
