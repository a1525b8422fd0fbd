"""The portfolio: the result of one run over a clients file, as text, as a record and as a page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import quote

from markupsafe import escape

from adwhy.clients.client_file import PortfolioSettings
from adwhy.clients.results import Amounts, ClientSummary, ExchangeRates
from adwhy.clients.summaries import compute_risk_share, convert_money_at_risk, sum_amounts
from adwhy.core.messages import Message, use_interface, use_language
from adwhy.rendering.formatters import format_money, format_money_totals
from adwhy.rendering.pages import render_template
from adwhy.rendering.terminal import render_text
from adwhy.rendering.view import Block, DataTable, Paragraph
from adwhy.tasks.decide import describe_decision, get_action_label


@dataclass(frozen=True, repr=False)
class Portfolio:
    """Every client's outcome. It prints as a table of the money at risk."""

    settings: PortfolioSettings
    clients: Sequence[ClientSummary]
    """In descending order of money at risk."""
    day: date
    page_path: Path | None
    """None if only some clients were updated."""

    @property
    def failed_clients(self) -> list[ClientSummary]:
        return [client for client in self.clients if client.errors]

    def html(self) -> str:
        """Render the portfolio page, whose links are relative to the output directory."""
        with use_language(self.settings.language), use_interface("report"):
            return render_template(
                "clients/portfolio.html",
                portfolio=self,
                headline=self._describe_total(),
                notes=list(self._list_notes()),
                format_amounts=_format_amounts,
                compute_risk_share=compute_risk_share,
                describe_decision=describe_decision,
                get_action_label=get_action_label,
                quote=quote,
            )

    def to_dict(self) -> dict[str, Any]:
        """Return what the command prints with `--json`."""
        return {"page": self.page_path and str(self.page_path), "clients": list(map(_build_record, self.clients))}

    def build_view(self) -> Iterator[Block]:
        yield Paragraph(self._describe_total(), style="bold")
        headings = [Message(f"clients.heading_{name}") for name in ("client", "at_risk", "share", "spend")]
        rows = [
            (
                client.title,
                _format_amounts(client.money_at_risk, client),
                "–" if client.money_at_risk is None else f"{compute_risk_share(client):.0%}",
                _format_amounts(client.weekly_spend, client),
            )
            for client in self.clients
            if client.report_path
        ]
        yield from [DataTable(headings, rows)] if rows else []
        if failed_clients := self.failed_clients:
            yield Paragraph(Message("clients.failed_names", names=[client.name for client in failed_clients]))
        if self.page_path:
            yield Paragraph(Message("tasks.saved", path=self.page_path))

    def __repr__(self) -> str:
        return render_text(self.build_view())

    def _repr_html_(self) -> str:
        return f'<iframe style="width: 100%; height: 40rem; border: 0" srcdoc="{escape(self.html())}"></iframe>'

    @property
    def _rates(self) -> ExchangeRates:
        return ExchangeRates(self.settings.currency, self.settings.exchange_rates)

    def _describe_total(self) -> Message:
        clients = [client for client in self.clients if client.money_at_risk]
        judged_count = sum(client.money_at_risk is not None for client in self.clients)
        if not clients:
            return Message("clients.nothing_at_risk" if judged_count else "clients.nothing_judged", count=judged_count)
        totals = sum_amounts(client.money_at_risk or {} for client in clients)
        parts = [format_money(amount, currency) for currency, amount in totals.items() if currency]
        # Amounts in unstated currencies are not added up.
        parts += (format_money(value, None) for client in clients if (value := (client.money_at_risk or {}).get(None)))
        amount: object = " + ".join(parts)
        if len(parts) > 1 and (converted := self._rates.convert(totals)) is not None:
            amount = Message("clients.converted", amount=format_money(converted, self.settings.currency), parts=amount)
        return Message("clients.total_at_risk", amount=amount, count=len(clients), total_count=len(self.clients))

    def _list_notes(self) -> Iterator[Message]:
        yield Message("clients.risk_definition")
        if convert_money_at_risk(self.clients, self._rates) is None:
            yield Message("clients.ranked_by_share")


def _format_amounts(amounts: Amounts | None, client: ClientSummary) -> str:
    if amounts is None or not client.weekly_spend:
        return "–"
    totals = format_money_totals((amount, currency) for currency, amount in amounts.items())
    return totals or format_money(0, next(iter(client.weekly_spend)))


def _build_record(client: ClientSummary) -> dict[str, Any]:
    def list_amounts(amounts: Amounts) -> list[dict[str, object]]:
        return [{"currency": currency, "amount": amount} for currency, amount in amounts.items()]

    return {
        "name": client.name,
        "title": client.title,
        "errors": list(map(str, client.errors)),
        "report": client.report_path and str(client.report_path),
        "last_day": client.last_day and client.last_day.isoformat(),
        "weekly_spend": list_amounts(client.weekly_spend),
        "money_at_risk": None if client.money_at_risk is None else list_amounts(client.money_at_risk),
        "actions": dict(client.action_counts),
        "alerts": list(map(str, client.alerts)),
    }
