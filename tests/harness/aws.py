"""boto3 clients that know only the address and the credentials they are given."""

import base64
import os
from typing import Any

import boto3
import botocore.session
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials

REGION = "eu-north-1"

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# The developer's own profile must not choose retries or checksums.
_SESSION = boto3.Session(
    botocore_session=botocore.session.Session(
        {"profile": (None, None, None, None)}
        | dict.fromkeys(("config_file", "credentials_file"), (None, None, os.devnull, None))
    )
)


def sagemaker_runtime(url: str, key_id: str = "ANY", secret: str = "-", token: str | None = None, **config: Any) -> Any:
    """`config` is botocore's. Retries are off unless it asks, because they would hide a failure of ours."""
    return _SESSION.client(
        "sagemaker-runtime",
        endpoint_url=url,
        region_name=REGION,
        aws_access_key_id=key_id,
        aws_secret_access_key=secret,
        aws_session_token=token,
        config=Config(**{"retries": {"total_max_attempts": 1}, "proxies": {}, **config}),
    )


def bearer_token(key_id: str, secret: str, token: str | None = None, lifetime_s: int = 43_200) -> str:
    """A token like the SageMaker SDK's, which would bring pandas and SciPy along. The request is signed, never sent."""
    request = AWSRequest("POST", "https://sagemaker.amazonaws.com/?Action=CallWithBearerToken")
    SigV4QueryAuth(Credentials(key_id, secret, token), "sagemaker", REGION, lifetime_s).add_auth(request)
    signed = request.url.removeprefix("https://") + "&Version=1"
    return "sagemaker-api-key-" + base64.b64encode(signed.encode()).decode()
