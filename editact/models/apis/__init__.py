"""The APIs that a model's server may speak. To add one, subclass `Api` and list it here."""

from editact.models.apis.base import Api
from editact.models.apis.chat import ChatApi
from editact.models.apis.messages import MessagesApi
from editact.models.apis.responses import ResponsesApi

APIS: dict[str, Api] = {api.name: api for api in (ChatApi(), ResponsesApi(), MessagesApi())}
