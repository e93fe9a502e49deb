"""Runs in vLLM's own environment. Reads requests as JSON on stdin, and server settings as files."""

import json
import sys

from vllm.entrypoints.common.cli_args import make_arg_parser, validate_parsed_serve_args
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.reasoning import ReasoningParserManager
from vllm.tool_parsers import ToolParserManager
from vllm.utils.argparse_utils import FlexibleArgumentParser


def fault(check, given):
    try:
        check(given)
    except (Exception, SystemExit) as error:
        return repr(error)
    return None


def request(body):
    """vLLM passes over a field that it does not know, so that is a fault here."""
    parsed = ChatCompletionRequest.model_validate(body)
    assert not parsed.model_extra, parsed.model_extra
    parsed.to_sampling_params(parsed.max_tokens or 100, {})


def settings(file):
    parser = FlexibleArgumentParser()
    make_arg_parser(parser.add_subparsers(dest="subparser").add_parser("serve"))
    arguments = parser.parse_args(["serve", "--config", file])
    validate_parsed_serve_args(arguments)
    ReasoningParserManager.get_reasoning_parser(arguments.reasoning_parser)
    if arguments.tool_call_parser:
        ToolParserManager.get_tool_parser(arguments.tool_call_parser)


faults = [fault(request, body) for body in json.load(sys.stdin)]
print(json.dumps([faults, [fault(settings, file) for file in sys.argv[1:]]]))
