"""The route to a server: TLS and the proxy, decided as kubectl decides them."""

import contextlib
import ipaddress
import os
import ssl
from collections.abc import Iterator
from urllib.parse import urlsplit

from korvid.k8s.errors import KubeconfigError
from korvid.k8s.kubeconfig import Context, is_set, material


def trusting(authority: bytes) -> ssl.SSLContext:
    """A context that trusts one authority, or the system's if none is given."""
    tls = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") or None)
    # Go accepts older cluster CAs that strict checking refuses, and an intermediate as the root of trust.
    tls.verify_flags = tls.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    return tls


def tls_context(context: Context, certificate: bytes, key: bytes) -> ssl.SSLContext:
    try:
        tls = trusting(material(context.cluster, "certificate-authority"))
    except ssl.SSLError:
        raise KubeconfigError(f"cluster {context.cluster_name!r}: its certificate-authority is not PEM") from None
    if is_set(context.cluster, "insecure-skip-tls-verify"):
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if certificate or key:
        try:
            with _readable_once(certificate) as certificate_path, _readable_once(key) as key_path:
                tls.load_cert_chain(certificate_path, key_path, password="")
        except OSError:
            problem = "its client certificate and key are not a matching pair of unencrypted PEM"
            raise KubeconfigError(f"user {context.user_name!r}: {problem}") from None
    return tls


@contextlib.contextmanager
def _readable_once(data: bytes) -> Iterator[str]:
    """ssl loads keys only by path; a pipe has one and never touches a disk."""
    read_end, write_end = os.pipe()
    with open(read_end, "rb"):
        with open(write_end, "wb", buffering=0) as pipe:
            os.set_blocking(write_end, False)
            pipe.write(data)
        yield f"/dev/fd/{read_end}"


def proxy_url(context: Context) -> str:
    """`proxy-url` always; else the environment's proxy, which loopback and NO_PROXY are exempt from."""
    if explicit := context.cluster.get("proxy-url"):
        return str(explicit)
    server = urlsplit(context.server)
    proxy = _variable(f"{server.scheme}_proxy")
    if not proxy or _is_loopback(server.hostname or ""):
        return ""
    from kubernetes.client.rest import should_bypass_proxies

    if should_bypass_proxies(context.server, _variable("no_proxy").replace("*.", ".")):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
