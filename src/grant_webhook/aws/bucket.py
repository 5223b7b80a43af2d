"""An S3 bucket of JSON objects."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple, cast

from grant_webhook.aws.connection import Aws, AwsError, passing_over


class StoredObject(NamedTuple):
    key: str
    size: int
    stored_at: datetime


class ObjectVersion(NamedTuple):
    key: str
    id: str
    stored_at: datetime  # By S3's clock. Nobody can set it.
    is_latest: bool
    is_delete_marker: bool


class Bucket:
    def __init__(self, aws: Aws, name: str) -> None:
        self._s3 = aws.s3
        self._name = name

    def address(self, key: str) -> str:
        return f"s3://{self._name}/{key}"

    def object_lock(self) -> tuple[str, int] | None:
        """The mode of the lock that a new object gets, and its days."""
        with passing_over("ObjectLockConfigurationNotFoundError"):
            configuration = self._s3.get_object_lock_configuration(Bucket=self._name)["ObjectLockConfiguration"]
            if rule := configuration.get("Rule", {}).get("DefaultRetention"):
                return rule["Mode"], rule.get("Days") or 365 * rule["Years"]
        return None

    def put_once(self, key: str, body: bytes, *, retries: int = 2) -> bool:
        """Store an object unless its key is taken. Return False only if it surely was taken already."""
        try:
            self._s3.put_object(Bucket=self._name, Key=key, Body=body, ContentType="application/json", IfNoneMatch="*")
        except AwsError as error:
            # The SDK's retry may have run into its own first attempt.
            may_be_ours = bool(error.response.get("ResponseMetadata", {}).get("RetryAttempts"))
            if error.code == "PreconditionFailed":
                return may_be_ours
            if error.code == "ConditionalRequestConflict" and retries:  # Another writer has not yet finished.
                return self.put_once(key, body, retries=retries - 1) or may_be_ours
            raise
        return True

    def overwrite(self, key: str, body: bytes) -> str | None:
        """Return the new version's id, if the bucket keeps versions."""
        stored = self._s3.put_object(Bucket=self._name, Key=key, Body=body, ContentType="application/json")
        return stored.get("VersionId")

    def get(self, key: str) -> bytes | None:
        with passing_over("NoSuchKey"):
            return cast("bytes", self._s3.get_object(Bucket=self._name, Key=key)["Body"])  # `Aws.call` has read it.
        return None

    def objects(self, prefix: str, after: str = "") -> Iterator[StoredObject]:
        start: dict[str, Any] = {"StartAfter": after} if after else {}
        for page in self._s3.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=prefix, **start):
            yield from (StoredObject(one["Key"], one["Size"], one["LastModified"]) for one in page.get("Contents", ()))

    def folders(self, prefix: str) -> Iterator[str]:
        for page in self._s3.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=prefix, Delimiter="/"):
            yield from (folder["Prefix"][len(prefix) : -1] for folder in page.get("CommonPrefixes", ()))

    def delete(self, key: str) -> None:
        self._s3.delete_object(Bucket=self._name, Key=key)

    def versions(self, prefix: str) -> Iterator[ObjectVersion]:
        """Every version and delete marker, in the order of their keys."""
        for page in self._s3.get_paginator("list_object_versions").paginate(Bucket=self._name, Prefix=prefix):
            kinds = ((page.get("Versions", ()), False), (page.get("DeleteMarkers", ()), True))
            yield from sorted(
                ObjectVersion(one["Key"], one["VersionId"], one["LastModified"], one["IsLatest"], is_delete_marker)
                for listed, is_delete_marker in kinds
                for one in listed
            )

    def delete_version(self, key: str, version: str, *, bypass_lock: bool = False) -> None:
        try:
            self._s3.delete_object(Bucket=self._name, Key=key, VersionId=version)
        except AwsError as error:
            if not (bypass_lock and error.code == "AccessDenied"):
                raise
            # Only after a refusal, because a bucket without Object Lock answers 400 to this header.
            self._s3.delete_object(Bucket=self._name, Key=key, VersionId=version, BypassGovernanceRetention=True)
