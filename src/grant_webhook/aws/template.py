"""Reads template.yaml, so that the local stack, `doctor` and `restore` need no description of their own."""

import re
from pathlib import Path
from typing import Any

import yaml

SOURCE_QUEUE_TEMPLATE = Path(__file__).with_name("source-queue.yaml")

_PACKAGED = Path(__file__).parent.with_name("template.yaml")
_NAME_PROPERTIES = ("LogGroupName", "Name", "QueueName", "TableName", "TopicName")


class _Loader(yaml.SafeLoader):
    """Expands CloudFormation's short forms: `!Sub x` is `{"Fn::Sub": x}`."""


def _intrinsic(loader: yaml.SafeLoader, name: str, node: yaml.Node) -> dict[str, Any]:
    value = loader.construct_sequence(node, deep=True) if isinstance(node, yaml.SequenceNode) else node.value
    if name == "GetAtt":
        value = node.value.split(".", 1)
    return {name if name == "Ref" else f"Fn::{name}": value}


_Loader.add_multi_constructor("!", _intrinsic)


def load_template(path: Path = _PACKAGED) -> dict[str, Any]:
    template: dict[str, Any] = yaml.load(path.read_text(encoding="utf-8"), _Loader)  # noqa: S506 - a SafeLoader
    return template


class Resolver:
    """Evaluates the template's functions for one stack. A generated name is `<stack>-<logical id>`."""

    def __init__(self, template: dict[str, Any], stack: str, region: str, account: str, **parameters: Any) -> None:
        self.template = template
        self._values = {name: rules.get("Default") for name, rules in template["Parameters"].items()} | parameters
        self._values |= {
            "AWS::StackName": stack,
            "AWS::StackId": f"arn:aws:cloudformation:{region}:{account}:stack/{stack}/id",
            "AWS::Region": region,
            "AWS::AccountId": account,
            "AWS::Partition": "aws",
            "AWS::URLSuffix": "amazonaws.com",
            "AWS::NoValue": None,
        }
        self._stack, self._place = stack, f"{region}:{account}"
        self.queue_folder = f"https://sqs.{region}.amazonaws.com/{account}"

    def resources(self, kind: str) -> dict[str, dict[str, Any]]:
        """The properties of each resource of a type, by its name in AWS."""
        return {
            self.name(logical_id): self.resolve(resource.get("Properties", {}))
            for logical_id, resource in self.template["Resources"].items()
            if resource["Type"] == kind and self._holds(resource)
        }

    def outputs(self) -> dict[str, str]:
        declared = self.template["Outputs"].items()
        return {name: self.resolve(output["Value"]) for name, output in declared if self._holds(output)}

    def environment(self) -> dict[str, str]:
        variables = self.resolve(self.template["Globals"]["Function"]["Environment"]["Variables"])
        return {name: str(value) for name, value in variables.items()}

    def name(self, logical_id: str) -> str:
        properties = self.template["Resources"][logical_id].get("Properties", {})
        given = (properties[key] for key in _NAME_PROPERTIES if key in properties)
        return str(self.resolve(next(given, f"{self._stack}-{logical_id.lower()}")))

    def is_retained(self, logical_id: str) -> bool:
        """Whether it outlives the stack."""
        return bool(self.resolve(self.template["Resources"][logical_id].get("DeletionPolicy", "Delete")) != "Delete")

    def resolve(self, node: Any) -> Any:
        match node:
            case {"Ref": name}:
                return self._ref(name)
            case {"Fn::GetAtt": path}:
                return self._ref(".".join(path))
            case {"Fn::Sub": text}:
                return re.sub(r"\$\{(.+?)\}", lambda found: str(self._ref(found[1])), text)
            case {"Fn::If": [condition, if_true, if_false]}:
                return self.resolve(if_true if self._holds({"Condition": condition}) else if_false)
            case {"Fn::Equals": [left, right]}:
                return self.resolve(left) == self.resolve(right)
            case {"Fn::Not": [condition]}:
                return not self.resolve(condition)
            case dict():
                return {key: value for key, child in node.items() if (value := self.resolve(child)) is not None}
            case list():
                return [self.resolve(child) for child in node]
        return node

    def _holds(self, declaration: dict[str, Any]) -> bool:
        return "Condition" not in declaration or bool(
            self.resolve(self.template["Conditions"][declaration["Condition"]])
        )

    def _ref(self, path: str) -> Any:
        if path in self._values:
            return self._values[path]
        logical_id, _, attribute = path.partition(".")
        name, service = self.name(logical_id), self.template["Resources"][logical_id]["Type"].split("::")[1]
        if not attribute.endswith("Arn") and service != "SNS":  # A topic's `Ref` is its ARN.
            return f"{self.queue_folder}/{name}" if service == "SQS" and not attribute else name
        arn = {
            "S3": f"arn:aws:s3:::{name}",
            "DynamoDB": f"arn:aws:dynamodb:{self._place}:table/{name}",
            "Logs": f"arn:aws:logs:{self._place}:log-group:{name}:*",
        }.get(service, f"arn:aws:{service.lower()}:{self._place}:{name}")
        return f"{arn}/stream/label" if attribute == "StreamArn" else arn
