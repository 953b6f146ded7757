"""A broker with TLS, mutual TLS and SASL listeners, and the certificates to go with it."""

import subprocess
from contextlib import closing

from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

from streamacc._config.sections import KafkaSettings
from streamacc._kafka import clients
from tests.support.broker import Broker
from tests.support.programs import require

USER, PASSWORD, KEY_PASSWORD = "monitor", "correct-horse-battery", "opens-the-key"

_LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_PLAINTEXT", "SASLTLS": "SASL_SSL"}
_PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
_SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule"


class SecureBroker(Broker):
    """`folder` gets NAME.pem and NAME.key for ca, broker, client, and a self-signed stranger."""

    def __init__(self, folder):
        self.files = folder
        _certificate(folder, "ca")
        _certificate(folder, "stranger")
        _certificate(folder, "broker", "subjectAltName=IP:127.0.0.1")
        _certificate(folder, "client", "extendedKeyUsage=clientAuth", KEY_PASSWORD)
        store = folder / "keystore.pem"
        store.write_text((folder / "broker.key").read_text() + (folder / "broker.pem").read_text())
        plain = f'{_PLAIN} required user_{USER}="{PASSWORD}";'
        properties = {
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

    def start(self):
        super().start()
        with closing(clients.admin(KafkaSettings((self.bootstrap,)))) as admin:
            for mechanism in ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512:
                admin.alter_user_scram_credentials(
                    [UserScramCredentialUpsertion(USER, mechanism, PASSWORD)]
                )
        return self


def _certificate(folder, name, extension=None, password=None):
    """With an extension it is signed by `ca`; without one, by itself."""
    command = [require("openssl"), "req", "-x509", "-days", "2", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
    command += ["-passout", f"pass:{password}"] if password else ["-nodes"]
    if extension:
        command += ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", extension]
        command += ["-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
