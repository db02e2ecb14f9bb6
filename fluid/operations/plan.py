"""Plans: what applying a contract would do, sealed by a digest and verified before `apply`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fluid.bundle import as_json
from fluid.contract.digest import digest_of_node
from fluid.contract.loader import Document, find_overlay, normalise
from fluid.contract.model import Build, Contract, Expose, refuse_errors
from fluid.contract.nodes import Node
from fluid.contract.parser import parse_bytes, parse_file
from fluid.contract.rules import rule_findings, sovereignty
from fluid.contract.schema import VERSIONS
from fluid.core.context import Context
from fluid.core.errors import FluidError, errors_in
from fluid.core.files import write_atomically
from fluid.operations.inputs import Source, read_input, refuse_overwriting
from fluid.workspace.workspace import ProductIndex, Workspace

_UNSEALED = ("planDigest", "bundleDigest", "generated_at")


def make_plan(source: Source, mode: str | None, *, check_sovereignty: bool) -> dict[str, Any]:
    context, contract = source.workspace.context, _checked(source, check_sovereignty)
    steps = [*map(_provision, contract.exposes), *(_schedule(contract, b) for b in contract.builds)]
    actions = [{"step": number, **step} for number, step in enumerate(steps, start=1)]
    plan = {
        "format_version": contract.node.get("fluidVersion"),
        "generated_at": context.now().timestamp(),
        "mode": mode,
        "contract": contract.node.plain(),
        "contract_metadata": _metadata(contract),
        "dependency_graph": {"nodes": [action["action_id"] for action in actions], "edges": []},
        "actions": actions,
        "total_actions": len(actions),
        "has_dependencies": False,
        "bindingMode": "bound" if source.bundle_digest else "raw",
        "bundleDigest": source.bundle_digest or "",
    }
    # Sealed as it will be read back, so that writing it cannot change its digest.
    return plan | {"planDigest": plan_digest(parse_bytes(as_json(plan), Path("plan.json")).root)}


def write_plan(source: Source, plan: dict[str, Any], file: Path) -> None:
    refuse_overwriting(source.document, file)
    write_atomically(file, as_json(plan, indent=2))


def plan_digest(plan: Node) -> str:
    sealed = {key: value for key, value in plan.entries.items() if key not in _UNSEALED}
    return digest_of_node(plan.holding(sealed))


def _checked(source: Source, check_sovereignty: bool) -> Contract:
    document, context = source.document, source.workspace.context
    try:
        contract = source.contract()
        if check_sovereignty:
            refuse_errors(document, list(sovereignty.check(document.root)))
    except FluidError as error:
        raise error.renamed("plan_contract_invalid") from error
    for finding in errors_in(rule_findings(document.root)):
        context.warn("apply_will_refuse", finding.as_text(context.directory))
    return contract


def _metadata(contract: Contract) -> dict[str, Any]:
    return {
        "id": contract.id,
        "name": contract.name,
        "version": contract.node.get("fluidVersion"),
        "source_path": str(contract.file),
        **({"env": contract.env} if contract.env else {}),
    }


def _provision(expose: Expose) -> dict[str, Any]:
    params = {
        "exposeId": expose.id,
        "kind": expose.node.get("kind"),
        "binding": expose.binding.node.plain(),
        "schema": expose.node.get("contract", "schema", default=[]),
    }
    description = f"Create what is missing of {expose.id}"
    platform = expose.binding.platform
    return _action(f"provision_{expose.id}", "provisionDataset", platform, params, description)


def _schedule(contract: Contract, build: Build) -> dict[str, Any]:
    params = {
        "buildId": build.id,
        "engine": build.engine,
        "pattern": build.pattern,
        "outputs": list(build.outputs),
        "schedule": build.node.get("execution", "trigger", "schedule"),
        "sql": build.sql,
    }
    platform = contract.node.get("exposes", 0, "binding", "platform", default="local")
    description = f"Run the build {build.id}, in a mode that runs it"
    return _action(f"schedule_{build.id}", "scheduleTask", platform, params, description)


def _action(
    id: str, op: str, provider: str, params: dict[str, Any], description: str
) -> dict[str, Any]:
    return {
        "action_id": id,
        "op": op,
        "action_type": op,
        "provider": provider,
        "params": params,
        "depends_on": [],
        "description": description,
    }


# A plan as the input of `apply`: proven unchanged, and placed where its contract lives.


_PLAN_AGAIN = "Run `fluid plan` again."


class PlanRequest(NamedTuple):
    """What the command line says about the plan that it applies."""

    mode: str
    env: str | None
    bundle: Path | None
    verify_binding: bool


def plan_at(path: Path) -> Node | None:
    """The plan in this file. Any other file is left to be read, or refused, as a contract."""
    if path.suffix.lower() == ".json":
        with suppress(FluidError):
            root = parse_file(path).root
            return root if "planDigest" in root.entries else None
    return None


def source_of_plan(context: Context, plan: Node, request: PlanRequest) -> Source:
    if (version := plan.get("format_version")) not in VERSIONS:
        message = f"the plan's format_version is {version!r}, which this release does not read"
        fix = "Upgrade pytest-fluid, or run `fluid plan` again."
        raise _refusal(plan, "apply_plan_version_unsupported", message, "format_version", fix)
    if not request.verify_binding:
        message = "the plan's digest and bundle were NOT checked, so an edit goes unseen"
        context.warn("--no-verify-plan-binding", message)
    elif plan_digest(plan) != plan.get("planDigest"):
        raise _refusal(plan, "apply_plan_digest_plan_tamper", "the plan was edited", "planDigest")
    contract, env = plan.find("contract"), plan.get("contract_metadata", "env")
    if contract is None or not isinstance(env, str | None):
        raise _refusal(plan, "apply_plan_invalid", "the plan is incomplete", "contract")
    _check_request(plan, env, request)
    if request.verify_binding and (plan.get("bindingMode") == "bound" or request.bundle):
        return _bundle_source(context, plan, contract, env, request.bundle)
    file = _source_file(context, plan)
    overlay = find_overlay(file, env) if env else None
    document = Document(file, normalise(contract), contract, env, overlay, (plan.file, file))
    return Source(Workspace.around(context, file.parent), document)


def _check_request(plan: Node, env: str | None, request: PlanRequest) -> None:
    mode = plan.get("mode") or "amend"
    if mode != request.mode:
        message = f"the plan was made for --mode {mode}, and this is {request.mode}"
        fix = "Give `fluid plan` and `fluid apply` the same --mode."
        raise _refusal(plan, "apply_plan_mode_mismatch", message, "mode", fix)
    if request.env is not None and (request.env or None) != env:
        message = f"the plan was made for {f'--env {env}' if env else 'no env'}"
        fix = "Leave out --env: a plan brings its own."
        raise _refusal(plan, "plan_env_mismatch", message, "contract_metadata", fix)


def _bundle_source(
    context: Context, plan: Node, contract: Node, env: str | None, given: Path | None
) -> Source:
    bundles = [given] if given else sorted(plan.file.parent.glob("*.tgz"))
    if len(bundles) != 1 or not bundles[0].is_file():
        found = f"there is no {given}" if given else f"{len(bundles)} .tgz files lie beside it"
        message, fix = f"the plan is bound to a bundle, and {found}", "Name it with --bundle."
        raise _refusal(plan, "apply_plan_digest_bundle_missing", message, "bundleDigest", fix)
    source = read_input(context, bundles[0], None)
    # The plan's digest leaves out `bundleDigest`, so the contracts are compared as well.
    is_same = digest_of_node(source.document.root) == digest_of_node(normalise(contract))
    if source.bundle_digest != plan.get("bundleDigest") or not is_same:
        message = f"the plan was not made from {bundles[0].name}"
        raise _refusal(plan, "apply_plan_digest_bundle_mismatch", message, "bundleDigest")
    return replace(source, document=replace(source.document, env=env))


def _source_file(context: Context, plan: Node) -> Path:
    """Where the plan says, or else beside the plan, as after a checkout has moved."""
    claimed = context.path(str(plan.get("contract_metadata", "source_path")).replace("\0", ""))
    candidates = [claimed, plan.file.parent / claimed.name]
    if files := ProductIndex(context, candidates).files_of(str(plan.get("contract", "id"))):
        return files[0]
    message = f"outputs land beside the plan's contract, which is not at {claimed}"
    raise _refusal(plan, "apply_plan_source_missing", message, "contract_metadata")


def _refusal(plan: Node, event: str, message: str, key: str, fix: str = _PLAN_AGAIN) -> FluidError:
    return FluidError(event, message, location=plan.locate(key), fix=fix)
