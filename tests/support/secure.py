"""A broker with TLS, mutual TLS and SASL listeners, and the certificates to go with it."""

import subprocess
from contextlib import closing
from functools import partial

from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from streamacc._config.sections import KafkaSettings
from streamacc._kafka.clients import factory
from tests.support.broker import HOST, Broker, free_port
from tests.support.daemon import eventually
from tests.support.programs import require

USER, PASSWORD, KEY_PASSWORD = "monitor", "correct-horse-battery", "opens-the-key"
GUEST = "guest"  # has the same password, and only what a test grants

_LISTENERS = {
    "TLS": "SSL",
    "MUTUAL": "SSL",
    "SASL": "SASL_PLAINTEXT",
    "SASLTLS": "SASL_SSL",
    "ASTRAY": "PLAINTEXT",
}
# What docs/running.md says to grant. USER has it on the names that start with "t".
_GRANTS = {
    "TOPIC": ["READ", "WRITE", "CREATE", "DESCRIBE_CONFIGS", "ALTER_CONFIGS"],
    "GROUP": ["READ"],
    "TRANSACTIONAL_ID": ["WRITE"],
}
_PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
_SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule"


class SecureBroker(Broker):
    """`folder` gets NAME.pem and NAME.key for ca, broker, client, and a self-signed stranger."""

    def __init__(self, folder):
        self.files = folder
        make_certificate(folder, "ca")
        make_certificate(folder, "stranger")
        make_certificate(folder, "broker", "subjectAltName=IP:127.0.0.1")
        make_certificate(folder, "client", "extendedKeyUsage=clientAuth", KEY_PASSWORD)
        store = folder / "keystore.pem"
        store.write_text((folder / "broker.key").read_text() + (folder / "broker.pem").read_text())
        plain = f'{_PLAIN} required user_{USER}="{PASSWORD}" user_{GUEST}="{PASSWORD}";'
        properties = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:CN=client",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": store,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": folder / "ca.pem",
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl.plain.sasl.jaas.config": plain,
            "listener.name.sasltls.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasltls.plain.sasl.jaas.config": plain,
            "listener.name.sasltls.scram-sha-256.sasl.jaas.config": f"{_SCRAM} required;",
            "listener.name.sasltls.scram-sha-512.sasl.jaas.config": f"{_SCRAM} required;",
        }
        super().__init__(folder, properties=properties, listeners=_LISTENERS)
        self.advertise("ASTRAY", f"{HOST}:{free_port()}")  # where nothing listens

    def revocation_list(self, *names):
        """The path of a list, signed by `ca`, that revokes these certificates."""
        (self.files / "revoked.txt").write_text("")
        settings = "[ca]\ndefault_ca=ours\n[ours]\ndatabase=revoked.txt\ndefault_md=sha256\n"
        (self.files / "ca.cnf").write_text(settings)
        ca = ["ca", "-config", "ca.cnf", "-cert", "ca.pem", "-keyfile", "ca.key"]
        for name in names:
            _openssl(self.files, *ca, "-revoke", f"{name}.pem")
        _openssl(self.files, *ca, "-gencrl", "-crldays", "2", "-out", "revoked.pem")
        return str(self.files / "revoked.pem")

    def start(self):
        super().start()
        with closing(factory.admin(KafkaSettings((self.bootstrap,)))) as admin:
            admin.create_acls(
                [acl(USER, kind, op, "t") for kind, ops in _GRANTS.items() for op in ops]
            )
            for mechanism in ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512:
                admin.alter_user_scram_credentials(
                    [UserScramCredentialUpsertion(USER, mechanism, PASSWORD)]
                )
            # The broker learns of them a moment after the controller has agreed.
            described = partial(admin.describe_user_scram_credentials, [USER])
            eventually(lambda: len(described()[USER]["credential_infos"]) == 2)
        return self


def acl(user, kind, operation, prefix):
    names = ResourcePattern(ResourceType[kind], prefix, ACLResourcePatternType.PREFIXED)
    return ACL(f"User:{user}", "*", ACLOperation[operation], ACLPermissionType.ALLOW, names)


def make_certificate(folder, name, extension=None, password=None):
    """With an extension it is signed by `ca`; without one, by itself."""
    command = ["req", "-x509", "-days", "2", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
    command += ["-passout", f"pass:{password}"] if password else ["-nodes"]
    if extension:
        command += ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", extension]
        command += ["-addext", "basicConstraints=CA:FALSE"]
    _openssl(folder, *command)


def _openssl(folder, *arguments):
    subprocess.run([require("openssl"), *arguments], cwd=folder, check=True, capture_output=True)
