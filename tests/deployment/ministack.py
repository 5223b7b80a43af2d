"""ministack, which takes a real `sam deploy` and runs the functions, and a stack deployed onto it."""

import json
import os
from contextlib import closing, contextmanager
from decimal import Decimal
from http.client import HTTPConnection
from urllib.parse import urlsplit

import yaml

from grant_webhook.aws.cloudformation import describe_stack
from grant_webhook.aws.connection import Aws
from grant_webhook.aws.settings import Settings
from grant_webhook.aws.stack import Stack, stack_outputs
from grant_webhook.aws.template import load_template
from grant_webhook.events.event import EventKey
from grant_webhook.net.outbound import Answer
from grant_webhook.sources.catalog import Catalog
from tests.deployment.project import PROGRAMS, run, without_docker
from tests.deployment.servers import eventually, free_port, server
from tests.support import ROOT, signed

# For an alarm of 0.1.0, which has only a query.
_ANY_METRIC = {"Metric": {"Namespace": "None", "MetricName": "none"}, "Period": 300, "Stat": "Sum"}


@contextmanager
def ministack(folder):
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    variables = without_docker(folder) | {
        "BIND_HOST": "127.0.0.1",
        "GATEWAY_PORT": str(port),
        "IOT_MTLS_ENABLED": "0",
        "SFTP_ENABLED": "0",
        "TMPDIR": str(folder),
        # The functions inherit these two. One process plays all of AWS, and is slower.
        "AWS_ENDPOINT_URL": endpoint,
        "WEBHOOK_REPLY_DEADLINE_SECONDS": "60",
    }
    command = [ROOT / ".venv/ministack/bin/ministack"]
    with server(command, port, folder / "ministack.log", cwd=folder, env=os.environ | variables):
        yield endpoint


class DeployedStack:
    def __init__(self, project, endpoint, name, *options):
        """`options` tell SAM which stack this is."""
        self.project, self.endpoint, self.name, self._options = project, endpoint, name, options
        self.aws = Aws(60, local_endpoint=endpoint)

    def sam(self, *arguments, **options):
        return self.project.sam(*arguments, *self._options, AWS_ENDPOINT_URL=self.endpoint, **options)

    def deploy(self, *arguments):
        with self._template_for_ministack():
            self.sam("deploy", "--no-progressbar", *arguments)
        self.outputs = stack_outputs(self.aws, self.name)
        self._add_routes()
        return self

    @property
    def settings(self):
        return Settings.from_outputs(self.outputs)

    @property
    def stack(self):
        return Stack(self.settings, self.aws)

    def command(self, *arguments):
        """Run `grant-webhook` on this stack, in the folder that it was deployed from."""
        command = (PROGRAMS / "grant-webhook", *arguments, "--stack", self.name)
        return run(*command, cwd=self.project.folder, check=False, AWS_ENDPOINT_URL=self.endpoint)

    def delete(self):
        self.sam("delete", "--no-prompts", "--region", "us-east-1")

    def delete_quickly(self):
        """`sam delete` looks only every 30 seconds to see whether the stack has gone."""
        self.aws.cloudformation.delete_stack(StackName=self.name)
        eventually(lambda: describe_stack(self.aws, self.name) is None)

    def physical_id(self, logical_id):
        which = {"StackName": self.name, "LogicalResourceId": logical_id}
        found = self.aws.call("cloudformation", "DescribeStackResource", **which)
        return found["StackResourceDetail"]["PhysicalResourceId"]

    def let_publish(self, is_enabled):
        """Held back, events stay pending for as long as a test needs, which no reorder window can promise."""
        mapping = self.physical_id("PublishFunctionWork")
        self.aws.call("lambda", "UpdateEventSourceMapping", UUID=mapping, Enabled=is_enabled)

    def let_deliver(self, is_enabled):
        mapping = self.physical_id("DeliverFunctionDeliveries")
        self.aws.call("lambda", "UpdateEventSourceMapping", UUID=mapping, Enabled=is_enabled)

    def trust(self, certificate):
        """For `deliver`, this certificate takes the place of the system's roots."""
        function = {"FunctionName": self.physical_id("DeliverFunction")}
        variables = self.aws.call("lambda", "GetFunctionConfiguration", **function)["Environment"]["Variables"]
        environment = {"Variables": variables | {"SSL_CERT_FILE": str(certificate)}}
        self.aws.call("lambda", "UpdateFunctionConfiguration", **function, Environment=environment)

    def secret(self, source="grant"):
        return self.aws.call("secretsmanager", "GetSecretValue", SecretId=f"{self.name}/{source}")["SecretString"]

    def set_secret(self, source):
        self.aws.call("secretsmanager", "CreateSecret", Name=f"{self.name}/{source}", SecretString=f"{source} secret")

    def send(self, body, source="grant", secret=None):
        """The status of a signed request to the stack's URL."""
        request = signed(Catalog(self.project.sources).get(source), body, secret or self.secret(source))
        url = self.outputs["WebhookUrl"].removesuffix("grant") + source
        return self.post(url, request.headers | {"content-type": "application/json"}, 120, body).status

    def post(self, url, headers, timeout_seconds, body):
        """Like `outbound.request`, but to ministack, which finds the API by the Host header."""
        address = urlsplit(url)
        host = {"Host": f"{address.hostname.partition('.')[0]}.execute-api.localhost"}
        with closing(HTTPConnection(urlsplit(self.endpoint).netloc, timeout=timeout_seconds)) as connection:
            connection.request("POST", f"{address.path}?{address.query}".rstrip("?"), body, headers | host)
            response = connection.getresponse()
            return Answer(response.status, response.read())

    def run_scheduled(self, function):
        reply = self.aws.call("lambda", "Invoke", FunctionName=self.physical_id(function), Payload="{}")
        assert "FunctionError" not in reply, reply["Payload"].read()

    def take(self, count, url=None):
        """Wait for that many messages, and take them."""
        url, queues, messages = url or self.settings.events_queue_url, self.stack.queues, []

        def has_them_all():
            for message in queues.receive(url):
                messages.append(json.loads(message.body, parse_float=Decimal))
                queues.delete(url, message)
            return len(messages) >= count

        eventually(has_them_all)
        return messages

    def state(self, event_id):
        return self.stack.inbox.get(EventKey.of("grant", event_id)).state

    def settled_state(self, event_id):
        eventually(lambda: self.state(event_id) != "pending")
        return self.state(event_id)

    @contextmanager
    def _template_for_ministack(self):
        """ministack has no alarm on metric math, so each watches its first metric. All else is as it was built."""
        path = self.project.folder / ".aws-sam/build/template.yaml"
        built, template = path.read_bytes(), load_template(path)
        for resource in template["Resources"].values():
            if queries := resource["Properties"].pop("Metrics", None):
                first = next((query["MetricStat"] for query in queries if "MetricStat" in query), _ANY_METRIC)
                resource["Properties"] |= first["Metric"] | {"Period": first["Period"], "Statistic": first["Stat"]}
            if self.project.zipped_bundle and "CodeUri" in resource["Properties"]:
                resource["Properties"]["CodeUri"] = self.project.zipped_bundle
        path.write_text(yaml.safe_dump(template))
        try:
            yield
        finally:
            path.write_bytes(built)

    def _add_routes(self):
        """ministack makes none from an API's OpenAPI body, so make those that SAM wrote there."""
        call, api = self.aws.call, self.physical_id("Api")
        if call("apigatewayv2", "GetRoutes", ApiId=api)["Items"]:
            return
        processed = call("cloudformation", "GetTemplate", StackName=self.name, TemplateStage="Processed")
        for path, methods in processed["TemplateBody"]["Resources"]["Api"]["Properties"]["Body"]["paths"].items():
            for method, operation in methods.items():
                declared = operation["x-amazon-apigateway-integration"]
                logical_id = declared["uri"]["Fn::Sub"].partition("/functions/${")[2].partition(".")[0]
                function = call("lambda", "GetFunctionConfiguration", FunctionName=self.physical_id(logical_id))
                integration = call(
                    "apigatewayv2",
                    "CreateIntegration",
                    ApiId=api,
                    IntegrationType=declared["type"].upper(),
                    IntegrationUri=function["FunctionArn"],
                    PayloadFormatVersion=declared["payloadFormatVersion"],
                )
                target = f"integrations/{integration['IntegrationId']}"
                call("apigatewayv2", "CreateRoute", ApiId=api, RouteKey=f"{method.upper()} {path}", Target=target)
