"""Compares what is deployed with the package and the sources.toml at hand."""

from datetime import timedelta

from grant_webhook.build import VERSION, Build, build_of, code_digest
from grant_webhook.operations.deployment import Deployment

# CloudFormation tells when a deploy began. For about this long after, a sweep may still run the earlier build.
_DEPLOY_TIME = timedelta(minutes=3)

NOT_KNOWN_YET = "The stack has yet to say which release it runs. Its sweep does so every five minutes."


def drift(deployment: Deployment) -> list[str]:
    """Sentences for `status`. There are none if the stack runs what is at hand."""
    differences = [] if deployment.is_local else compare(deployment)
    return [NOT_KNOWN_YET] if differences is None else differences


def compare(deployment: Deployment) -> list[str] | None:
    """A sentence for each difference, or None if no sweep has run since the deploy."""
    sweep, deployed_at = deployment.stack.notices.last_sweep(), deployment.description.deployed_at
    if sweep and sweep.build and sweep.at > deployed_at:
        differences = _differences(sweep.build, deployment)
        if not differences or sweep.at > deployed_at + _DEPLOY_TIME:
            return differences
    return None


def _differences(deployed: Build, deployment: Deployment) -> list[str]:
    sentences = []
    if deployed["version"] != VERSION:
        sentences.append(f"The stack runs grant-webhook {deployed['version']}, and this is {VERSION}.")
    elif deployed["code"] != code_digest():
        sentences.append(f"The stack runs grant-webhook {VERSION}, but another commit of it than this one.")
    if deployment.described:  # An auditor may have no sources.toml.
        path, theirs = deployment.catalog.path, deployed["tables"]
        ours = build_of(path)["tables"]
        sentences += [f"[{name}] is in {path}, but is not deployed." for name in ours if name not in theirs]
        sentences += [f"[{name}] is deployed, but is not in {path}." for name in theirs if name not in ours]
        changed = (name for name in ours if theirs.get(name, ours[name]) != ours[name])
        sentences += [f"[{name}] in {path} differs from what is deployed." for name in changed]
    return sentences
