"""What runs in the sandbox before each script, to give it `tools`."""

CALL = "_tools_call"
"""The one function that the host answers. It takes a tool's name, and its arguments as JSON."""

UNAWAITED = "', '.join({name: 0 for name in _tools_unawaited.values()})[:500]"
"""Names the tools of the calls that were written and never started."""

NAMES = frozenset({CALL, "_tools_make", "_tools_unawaited"})

# Arguments are encoded in the sandbox, under its limits: Monty would hand over a function or a
# cycle as its repr. A call is a coroutine so that `gather` starts calls in their written order.
# An answer that is already at hand comes as an exception: a plain value cannot be awaited, and a
# future costs twice the time.
# The built-ins are bound early, since a script may use their names for its own variables.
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
"""What Monty calls the code that a session is fed next."""
