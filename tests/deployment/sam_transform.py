"""Reads a SAM template as JSON, and prints what CloudFormation would deploy. It runs in SAM's own environment."""

import json
import sys

from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator

template = json.load(sys.stdin)
for resource in template["Resources"].values():
    if "CodeUri" in resource["Properties"]:
        resource["Properties"]["CodeUri"] = "s3://bucket/bundle.zip"
json.dump(Translator({}, Parser()).translate(template, {}), sys.stdout)
