"""What an expose demands of its place before rows may lie there: a key, and restrictions."""

from collections.abc import Sequence
from typing import NamedTuple

from fluid.contract.model import Expose
from fluid.contract.nodes import Node
from fluid.core.errors import FluidError

COLUMNS = "policy.authz.columnRestrictions"
ROW_FILTERS = "policy.authz.rowFilters"
ROW_POLICY = "policy.privacy.rowLevelPolicy"
PRODUCT_KEY = "binding.encryption"
_LAKE_FORMATION = "binding.governance.lakeFormation"
_SETTINGS = (
    *(COLUMNS, ROW_FILTERS, ROW_POLICY),
    *(f"{_LAKE_FORMATION}.rowFilter", f"{_LAKE_FORMATION}.maskedViews"),
)
# Two codes, so that a waiver for a developer's files does not open the cloud's table too.
IN_CLOUD, ON_FILE = "restrictions_not_applied", "restrictions_on_file"


class Restriction(NamedTuple):
    setting: str
    node: Node


class Protection(NamedTuple):
    key: str | None = None
    """A KMS key, which we apply."""
    restrictions: tuple[Restriction, ...] = ()
    """We apply none of these, so each must be found at the place."""


def protection_of(expose: Expose, *, is_file: bool = False) -> Protection:
    binding = expose.binding.node
    restrictions = [
        Restriction(setting, node)
        for setting in _SETTINGS
        if (node := expose.node.find(*setting.split("."))) and (node.items or node.entries)
    ]
    restrictions += [
        Restriction(f"{_LAKE_FORMATION}.grants", grant)
        for grant in binding.each("governance", "lakeFormation", "grants")
        if grant.get("columns") or grant.get("excludedColumns")
    ]
    encryption = binding.find("encryption")
    key = encryption.get("kms", default="product") if encryption else "none"
    can_apply = not is_file and key != "product"
    if encryption and key != "none" and not can_apply:
        restrictions.append(Restriction(PRODUCT_KEY, encryption))
    is_waived = expose.waiver(ON_FILE if is_file else IN_CLOUD)
    applied = key if can_apply and key != "none" else None
    return Protection(applied, () if is_waived else tuple(restrictions))


class RestrictionsNotApplied(FluidError):
    """Rows at this place would be open to readers whom the contract keeps from them."""

    def __init__(
        self, address: str, missing: Sequence[Restriction], why: str, code: str = IN_CLOUD
    ) -> None:
        settings = list(dict.fromkeys(restriction.setting for restriction in missing))
        if code == ON_FILE:
            fix = "Move that to the overlay of a cloud."
        elif settings == [PRODUCT_KEY]:
            fix = "Name a key in binding.encryption.kms, or give the place a default key."
        elif address.startswith("s3://"):
            fix = "Set that up in Lake Formation, which fluid cannot see."
        else:
            fix = "Create the table with its policy tags, row access policies and key first."
        super().__init__(
            code,
            f"{address} may not be created or filled without {', '.join(settings)}",
            location=missing[0].node.location,
            why=why,
            fix=f"{fix} If the rows are guarded in another way, waive {code} in "
            "fluid.workspace.yaml, with that as the reason.",
        )
