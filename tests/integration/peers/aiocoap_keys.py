"""docd's EDHOC and group key files as aiocoap's objects."""

import re
from pathlib import Path

import cbor2
from aiocoap import oscore
from aiocoap.edhoc import EdhocCredentials
from cryptography.hazmat.primitives.asymmetric import ec

CCS = 14


def key_fields(path):
    """The hex values of a key file, by keyword."""
    lines = re.findall(r'^(\w+),hex,"(\w*)"$', Path(path).read_text(), re.MULTILINE)
    return {keyword: bytes.fromhex(value) for keyword, value in lines}


def edhoc_credentials(path, role, **options):
    fields = key_fields(path)
    peer = "device" if role == "gateway" else "gateway"
    return EdhocCredentials(
        suite=2,
        method=3,
        own_cred_style="by-key-id",
        own_cred={CCS: cbor2.loads(fields[f"{role}_credential"])},
        peer_cred={CCS: cbor2.loads(fields[f"{peer}_credential"])},
        private_key={1: 2, -1: 1, -4: fields[f"{role}_private_key"]},
        **options,
    )


def _signing_credential(key):
    point = key.public_key().public_numbers()
    cose_key = {1: 2, 3: -7, -1: 1, -2: point.x.to_bytes(32), -3: point.y.to_bytes(32)}
    return cbor2.dumps({8: {1: cose_key}})


def group_context(path, sender_id=b"\x77"):
    """The gateway's context, or from a member's file a member's, with a signing key of its own."""
    fields = key_fields(path)
    peers = {fields["client_id"]: oscore.DETERMINISTIC_KEY}
    if secret := fields.get("gateway_private_key"):
        key = ec.derive_private_key(int.from_bytes(secret), ec.SECP256R1())
        sender_id, credential = fields["gateway_id"], fields["gateway_credential"]
    else:
        key = ec.generate_private_key(ec.SECP256R1())
        credential = _signing_credential(key)
        peers[fields["gateway_id"]] = fields["gateway_credential"]
    aead = oscore.algorithms["AES-CCM-16-64-128"]
    return oscore.SimpleGroupContext(
        alg_aead=aead,
        hashfun=oscore.hashfunctions["sha256"],
        alg_signature=oscore.algorithms_countersign["ECDSA w/ SHA-256 on P-256"],
        alg_group_enc=aead,
        alg_pairwise_key_agreement=oscore.algorithms_staticstatic["ECDH-SS + HKDF-256"],
        group_id=fields["group_id"],
        master_secret=fields["master_secret"],
        master_salt=fields.get("master_salt", b""),
        sender_id=sender_id,
        private_key=key,
        sender_auth_cred=credential,
        peers=peers,
        group_manager_cred=fields.get("manager_credential", b""),
    )


def deterministic_client(path):
    fields = key_fields(path)
    return group_context(path).for_sending_deterministic_requests(
        fields["client_id"], fields["gateway_id"]
    )
