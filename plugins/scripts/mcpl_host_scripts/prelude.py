"""The code that runs in the sandbox before each script, and defines `tools` for it."""

CALL = "_tools_call"
"""The only function that the host provides. It takes a tool's name, and its arguments as JSON."""

UNAWAITED = "', '.join({name: 0 for name in _tools_unawaited.values()})[:500]"
"""An expression that lists the tools whose calls the script created but never awaited."""

NAMES = frozenset({CALL, "_tools_make", "_tools_unawaited"})
"""The prelude's other global names, through which a script could bypass `tools`."""

# Four choices in this code need a reason:
# - It encodes arguments as JSON itself, under the sandbox's limits. If Monty passed them out, a
#   function or a cycle would arrive as its repr instead of failing.
# - A tool call is a coroutine, so that `gather` starts calls in the order they are written.
# - When the host already has a call's result, it raises that as a `LookupError`. A plain value
#   cannot be awaited, and a future takes twice as long.
# - It binds the built-ins as defaults, since a script may reuse their names for its own variables.
SOURCE = """
_tools_unawaited = {}

def _tools_make(isinstance=isinstance, str=str, dict=dict, Answer=LookupError):
    import json

    async def tool_call(number, name, text):
        _tools_unawaited.pop(number)
        try:
            return await _tools_call(name, text)
        except Answer as answer:
            return str(answer)

    class Tools:
        written = 0

        def __getitem__(self, name):
            if not isinstance(name, str):
                raise TypeError("a tool's name is a string")

            def tool(arguments={}, *more, **named):
                if more or named or not isinstance(arguments, dict):
                    raise TypeError(f"{name} takes one dict of arguments")
                try:
                    text = json.dumps(arguments, allow_nan=False, ensure_ascii=False)
                except (TypeError, ValueError, RecursionError) as error:
                    raise ValueError(f"the arguments of {name} are not JSON: {error}")
                self.written += 1
                _tools_unawaited[self.written] = name
                return tool_call(self.written, name, text)

            return tool

    return Tools()

tools = _tools_make()
"""

SCRIPT_FILE = "<python-input-1>"
"""The file name that Monty gives the script, as the second piece of code in its session."""
