"""How a record shows itself in a notebook."""

from collections.abc import Mapping
from html import escape

import pandas as pd

_SHOWN_ROWS, _SHOWN_COLUMNS = 6, 10


def card(headline: str, facts: Mapping[str, object], table: pd.DataFrame | None = None) -> str:
    """HTML of a headline, the facts that have a value, and the corner of a table. All of it stays text."""
    cell = 'style="text-align:left;vertical-align:top;white-space:pre-line"'
    rows = "".join(
        f"<tr><th {cell}>{escape(name)}</th><td {cell}>{escape(str(value))}</td></tr>"
        for name, value in facts.items()
        if value
    )
    html = f"<p><strong>{escape(headline)}</strong></p><table>{rows}</table>"
    if table is not None and not table.empty:
        html += table.iloc[:_SHOWN_ROWS, :_SHOWN_COLUMNS].to_html(index=False, border=0, float_format="{:.4g}".format)
        if len(table) > _SHOWN_ROWS or table.shape[1] > _SHOWN_COLUMNS:
            html += f"<p>The start of {len(table):,} rows and {table.shape[1]:,} columns.</p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def simulated_note(simulated: bool | None) -> str:
    return " (simulated)" if simulated else ""
