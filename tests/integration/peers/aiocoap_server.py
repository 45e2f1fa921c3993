"""A DoC resource at /dns on aiocoap, which does the CoAP, blocks, Observe and OSCORE.

It takes the classic format only, and prints a line of JSON for each request that reaches it.
"""

import argparse
import asyncio
import base64
import hashlib
import json
import ssl

import aiocoap
import aiocoap.resource
import dns.asyncquery
import dns.message
from aiocoap.credentials import CredentialsMap
from aiocoap.oscore_sitewrapper import OscoreSiteWrapper
from aiocoap_keys import edhoc_credentials, group_context

DNS_MESSAGE = 553


class Doc(aiocoap.resource.ObservableResource):
    def __init__(self, arguments):
        super().__init__()
        self.arguments = arguments

    async def render_get(self, request):
        text = next(q for q in request.opt.uri_query if q.startswith("dns="))[4:]
        return await self.answer(request, base64.urlsafe_b64decode(text + "=="), request.opt.accept)

    async def render_fetch(self, request):
        return await self.answer(request, request.payload, request.opt.content_format)

    render_post = render_fetch

    async def answer(self, request, wire, content_format):
        content_format = DNS_MESSAGE if content_format is None else int(content_format)
        seen = {"method": str(request.code), "format": content_format, "query": wire.hex()}
        print(json.dumps(seen | {"etags": len(request.opt.etags)}), flush=True)
        if content_format != DNS_MESSAGE:
            return aiocoap.Message(code=aiocoap.UNSUPPORTED_CONTENT_FORMAT)
        query = dns.message.from_wire(wire)
        reply = await dns.asyncquery.tcp(query, "127.0.0.1", port=self.arguments.dns_port)
        rrsets = reply.answer + reply.authority
        max_age = min((rrset.ttl for rrset in rrsets), default=0)
        for rrset in rrsets:
            rrset.ttl -= max_age
        body = reply.to_wire(max_size=65535, want_shuffle=False)
        etag = hashlib.sha256(body).digest()[:4] if self.arguments.etag else None
        if etag in request.opt.etags:
            return aiocoap.Message(code=aiocoap.VALID, etag=etag, max_age=max_age)
        return aiocoap.Message(
            code=aiocoap.CHANGED if request.code == aiocoap.POST else aiocoap.CONTENT,
            payload=body,
            content_format=DNS_MESSAGE,
            max_age=max_age,
            etag=etag,
        )


async def serve(arguments):
    resource = Doc(arguments)
    site = aiocoap.resource.Site()
    site.add_resource(["dns"], resource)
    credentials = CredentialsMap()
    if arguments.oscore:
        credentials.load_from_dict({":device": {"oscore": {"basedir": f"{arguments.oscore}/"}}})
    if arguments.edhoc:
        own = edhoc_credentials(arguments.edhoc, "gateway")
        credentials[f"coap://127.0.0.1:{arguments.port}/*"] = credentials[":device"] = own
    if arguments.group:
        credentials[":group"] = group_context(arguments.group)
    if credentials:
        site = OscoreSiteWrapper(site, credentials)
    bind, transport, tls = ("127.0.0.1", arguments.port), "udp6", None
    if arguments.tcp:
        transport = "tcpserver"
    if arguments.tls:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(*arguments.tls)
        tls.set_alpn_protocols(["coap"])
        # aiocoap adds one to the port of a secure transport.
        bind, transport = ("127.0.0.1", arguments.port - 1), "tlsserver"
    await aiocoap.Context.create_server_context(
        site, bind=bind, transports=[transport], _ssl_context=tls
    )
    print("ready", flush=True)
    while True:
        await asyncio.sleep(0.2)
        resource.updated_state()  # observers get the present answer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int)
    parser.add_argument("dns_port", type=int)
    parser.add_argument("--oscore", help="a folder with aiocoap's settings.json")
    parser.add_argument("--edhoc", help="a NAME.gateway.edhoc")
    parser.add_argument("--group", help="a NAME.gateway.group")
    parser.add_argument("--etag", action="store_true")
    parser.add_argument("--tcp", action="store_true")
    parser.add_argument("--tls", nargs=2, metavar=("CERTIFICATE", "KEY"))
    asyncio.run(serve(parser.parse_args()))
