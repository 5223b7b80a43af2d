"""A signature by the sender's private key: RSA, ECDSA or Ed25519."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.serialization import load_der_public_key

from grant_webhook.gate.auth.credentials import encoded, signatures, with_credential
from grant_webhook.gate.auth.keys import LOCAL_SECRET, Fetch, Key, UnusableSecret, key_bytes
from grant_webhook.gate.auth.methods import Method
from grant_webhook.gate.auth.signed_content import signed_content, template_mistakes
from grant_webhook.gate.formats.escapes import decode_base64
from grant_webhook.gate.limits import MAX_PUBLIC_KEY_SIGNATURES
from grant_webhook.gate.outcome import bad_signature, keys_unavailable
from grant_webhook.gate.request import HEADER_NAMES, Request
from grant_webhook.gate.source import Auth, Source

PublicKey = rsa.RSAPublicKey | ec.EllipticCurvePublicKey | ed25519.Ed25519PublicKey

_HASHES = {kind.name: kind for kind in (hashes.SHA1(), hashes.SHA256(), hashes.SHA512())}  # noqa: S303 - the sender chooses
_ED25519_KEY_BYTES = 32
_SHORTEST_SIGNATURE_BYTES = 56
_WEAKEST_RSA_BITS = 2048
# What may follow an allowed folder: no dot segment, escape or query could lead out of it.
_FILE = r"(?a)[\w-][\w.-]{0,200}(/[\w-][\w.-]{0,200}){0,8}"


class PublicKeySignature(Method):
    """The source's secret is the public key."""

    def offered(self, source: Source, request: Request) -> list[bytes]:
        found = signatures(source.auth, request, MAX_PUBLIC_KEY_SIGNATURES)
        return [one for one in found if len(one) >= _SHORTEST_SIGNATURE_BYTES]

    def verify(self, source: Source, request: Request, offered: list[bytes], keys: Sequence[Key], fetch: Fetch) -> Key:
        for key in keys:
            public = self._public_key(source.auth, key.secret, request, fetch)
            if _is_signed(public, source.auth, signed_content(source, request, key.secret), offered):
                return key
        raise bad_signature()

    def sign(self, source: Source, request: Request, secret: str) -> Request:
        signature = local_private_key(secret).sign(signed_content(source, request, secret))
        return with_credential(source.auth, request, encoded(source.auth, signature))

    def check_secret(self, auth: Auth, secret: str) -> None:
        _load(secret, auth.key_prefix)

    def _public_key(self, auth: Auth, secret: str, request: Request, fetch: Fetch) -> PublicKey:
        return _load(secret, auth.key_prefix)


class CertificateSignature(PublicKeySignature):
    """The request names a certificate that the sender publishes.

    One certificate signs for all of the sender's customers. So the source's secret is the name of our own
    account or webhook there, and is part of what is signed.
    """

    def check_secret(self, auth: Auth, secret: str) -> None:
        key_bytes(auth, secret)

    def mistakes(self, source: Source) -> Iterator[str]:
        auth = source.auth
        yield from template_mistakes(source)
        if not re.fullmatch(HEADER_NAMES, auth.certificate_header):
            yield "auth.certificate_header: must name the header that holds the certificate's URL."
        if not auth.key_urls or not all(url.endswith("/") for url in auth.key_urls):
            yield "auth.key_urls: must list the folders that hold the sender's certificates, each ending in a slash."
        if "{secret}" not in auth.signs:
            yield "auth.signs: must include {secret}, or a delivery to any other customer of the sender would pass."

    def _public_key(self, auth: Auth, secret: str, request: Request, fetch: Fetch) -> PublicKey:
        """Fetch the certificate. It is trusted because the sender's own host serves it over HTTPS."""
        if secret == LOCAL_SECRET:
            return local_private_key(secret).public_key()
        from cryptography.x509 import load_pem_x509_certificate  # noqa: PLC0415 - slow to load, and seldom needed

        url = request.header(auth.certificate_header) or ""
        if not any(url.startswith(folder) and re.fullmatch(_FILE, url[len(folder) :]) for folder in auth.key_urls):
            raise bad_signature(f"{auth.certificate_header} names no certificate under auth.key_urls")
        for refresh in (False, True):
            try:
                certificate = load_pem_x509_certificate(fetch(url, refresh))
                public = _usable(certificate.public_key())
            except OSError as error:
                raise keys_unavailable(error) from None
            except (ValueError, UnsupportedAlgorithm):
                continue  # The cached copy may be an error page.
            if not certificate.not_valid_before_utc <= request.received_at <= certificate.not_valid_after_utc:
                raise bad_signature("the certificate was not valid when the request arrived")
            return public
        raise keys_unavailable("the answer is not a usable certificate")


def local_private_key(secret: str) -> ed25519.Ed25519PrivateKey:
    """The key that stands in for a sender's own on the local stack."""
    if secret != LOCAL_SECRET:
        raise UnusableSecret("only the sender can sign for this source, since only it has the private key")
    return ed25519.Ed25519PrivateKey.from_private_bytes(sha256(secret.encode()).digest())


def _is_signed(public: PublicKey, auth: Auth, content: bytes, offered: list[bytes]) -> bool:
    """The key's own type chooses the scheme, so a request has no say in it."""
    digest = _HASHES[auth.algorithm]
    for signature in offered:
        with suppress(InvalidSignature):
            if isinstance(public, rsa.RSAPublicKey):
                public.verify(signature, content, padding.PKCS1v15(), digest)
            elif isinstance(public, ec.EllipticCurvePublicKey):
                public.verify(_as_der(signature, public), content, ec.ECDSA(digest))
            else:
                public.verify(signature, content)
            return True
    return False


def _usable(public: object) -> PublicKey:
    if not isinstance(public, PublicKey):
        raise UnusableSecret("the public key must be for RSA, ECDSA or Ed25519")
    if isinstance(public, rsa.RSAPublicKey) and public.key_size < _WEAKEST_RSA_BITS:
        raise UnusableSecret(f"an RSA key must have at least {_WEAKEST_RSA_BITS} bits")
    return public


@lru_cache(maxsize=64)
def _load(secret: str, key_prefix: str) -> PublicKey:
    if secret == LOCAL_SECRET:
        return local_private_key(secret).public_key()
    if "PRIVATE KEY" in secret:
        raise UnusableSecret("the secret is a private key; give the sender's public key")
    # Pasting turns a PEM's line breaks into spaces, or into a backslash and an n.
    text = re.sub(r"-----[A-Z0-9 ]+-----|\\[rn]|\s", "", secret.removeprefix(key_prefix))
    try:
        public = _decode(bytes.fromhex(text) if re.fullmatch("[0-9A-Fa-f]+", text) else decode_base64(text))
    except (ValueError, UnsupportedAlgorithm):
        raise UnusableSecret("the secret must be the sender's public key or certificate: PEM, base64 or hex") from None
    return _usable(public)


def _decode(der: bytes) -> object:
    if len(der) == _ED25519_KEY_BYTES:
        return ed25519.Ed25519PublicKey.from_public_bytes(der)
    with suppress(ValueError):
        return load_der_public_key(der)
    from cryptography.x509 import load_der_x509_certificate  # noqa: PLC0415 - slow to load, and seldom needed

    return load_der_x509_certificate(der).public_key()


def _as_der(signature: bytes, public: ec.EllipticCurvePublicKey) -> bytes:
    """Web Crypto writes an ECDSA signature as two bare numbers, where OpenSSL writes DER."""
    size = (public.key_size + 7) // 8
    if len(signature) != 2 * size:
        return signature
    return encode_dss_signature(int.from_bytes(signature[:size]), int.from_bytes(signature[size:]))
