"""Stand-ins for four CRMs, on loopback. Each enforces what its vendor's documentation says of an upsert."""

import json
import re
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

CLIENT_SECRET, KEY = "the-client-SECRET1", "Bearer theKEY99"


class Refused(Exception):
    """Its arguments are a status and a body."""


def require(condition, status, why):
    if not condition:
        raise Refused(status, {"message": why})


def parsed(text):
    return json.loads(text, parse_float=Decimal)


def is_day(text):
    return re.fullmatch(r"\d{4}-\d\d-\d\d", text)


class Crms(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _View)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.rows = {name: {} for name in ("salesforce", "airtable", "hubspot", "civicrm")}  # Each amount, by key.
        self.tokens, self.given = set(), 0
        self.token_fields = {}
        self.instead = None  # A status and a body to answer with.
        self.paths = []

    def answer(self, method, path, headers, body):
        if path == "/services/oauth2/token":
            return self._token(parse_qs(body))
        self.paths.append(path)
        if self.instead:
            raise Refused(*self.instead)
        for name, (own_method, pattern) in self._ROUTES.items():
            if found := re.fullmatch(pattern, path):
                require(method == own_method, 405, "another method")
                key, amount = getattr(self, f"_{name}")(headers, body, *found.groups())
                is_new, self.rows[name][key] = key not in self.rows[name], Decimal(amount)
                return 201 if is_new and name == "salesforce" else 200, {}
        raise Refused(404, {})

    def _token(self, form):
        if form.get("client_secret") != [CLIENT_SECRET]:
            raise Refused(400, {"error": "invalid_client", "error_description": f"not {form.get('client_secret')}"})
        require(form["grant_type"] == ["client_credentials"] and form["client_id"], 400, "unsupported_grant_type")
        self.given += 1
        self.tokens.add(f"Bearer 00D!TOKEN{self.given}")
        return 200, {"access_token": f"00D!TOKEN{self.given}", "token_type": "Bearer"} | self.token_fields

    def _salesforce(self, headers, body, key):
        require(headers["authorization"] in self.tokens, 401, f"INVALID_SESSION_ID {headers['authorization']}")
        require(headers["content-type"] == "application/json", 415, "UNSUPPORTED_MEDIA_TYPE")
        fields = parsed(body)
        require(fields.keys() == {"Name", "Amount", "CloseDate", "StageName"}, 400, "REQUIRED_FIELD_MISSING")
        require(len(fields["Name"]) <= 120 and len(key) <= 64, 400, "STRING_TOO_LONG")
        require(is_day(fields["CloseDate"]), 400, "JSON_PARSER_ERROR")
        require((fields["StageName"] == "Closed Lost") == (fields["Amount"] == 0), 400, "a report would miss it")
        return key, fields["Amount"]

    def _airtable(self, headers, body):
        require(headers["authorization"] == KEY, 401, "AUTHENTICATION_REQUIRED")
        request = parsed(body)
        ((merged_on,), (record,)) = request["performUpsert"]["fieldsToMergeOn"], request["records"]
        fields = record["fields"]
        require(fields.keys() <= {"Key", "Source", "Gift", "Currency", "Date", "Net"}, 422, "UNKNOWN_FIELD_NAME")
        require(isinstance(fields["Net"], Decimal) and is_day(fields["Date"]), 422, "INVALID_VALUE_FOR_COLUMN")
        return fields[merged_on], fields["Net"]

    def _hubspot(self, headers, body):
        require(headers["authorization"] == KEY, 401, "INVALID_AUTHENTICATION")
        (deal,) = parsed(body)["inputs"]
        require(deal["idProperty"] == "gift_key", 400, "not a unique property")
        require(all(isinstance(one, str) for one in (deal["id"], *deal["properties"].values())), 400, "not a string")
        require(deal["properties"]["dealstage"] in ("closedwon", "closedlost"), 207, "INVALID_OPTION")
        return deal["id"], deal["properties"]["amount"]

    def _civicrm(self, headers, body):
        require(headers["x-civi-auth"] == KEY, 401, "Invalid credential")
        require(headers["x-requested-with"] == "XMLHttpRequest", 400, "only from an XMLHttpRequest")
        require(headers["content-type"] == "application/x-www-form-urlencoded", 500, "Parameter records is required")
        params = parsed(parse_qs(body)["params"][0])
        ((match,), (record,)) = params["match"], params["records"]
        require(
            {"contact_id", "financial_type_id:name", "total_amount"} <= record.keys(), 500, "Mandatory values missing"
        )
        return record[match], record["total_amount"]

    _ROUTES = {  # noqa: RUF012
        "salesforce": ("PATCH", r"/services/data/v\d\d\.0/sobjects/Opportunity/Gift_Id__c/([^/?]+)"),
        "airtable": ("PATCH", r"/v0/\w+/\w+"),
        "hubspot": ("POST", r"/crm/v3/objects/0-3/batch/upsert"),
        "civicrm": ("POST", r"/civicrm/ajax/api4/Contribution/save"),
    }


class _View(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        try:
            status, answer = self.server.answer(self.command, self.path, self.headers, body)
        except Refused as refused:
            status, answer = refused.args
        self.send_response(status)
        self.end_headers()
        self.wfile.write((answer if isinstance(answer, str) else json.dumps(answer)).encode())

    do_PATCH = do_PUT = do_POST  # noqa: N815

    def log_message(self, *_):
        pass
