from support import sends_in_effect


async def test_its_server_gets_these_rows_and_no_others(mcpl_rig):
    assert await sends_in_effect(mcpl_rig, "telegram") == {
        "send_message": ("message", True),
        "reply_to_message": ("text", True),
        "send_file": ("caption", False),
        "send_album": ("caption", False),
        "send_scheduled_message": ("message", False),
        "create_poll": ("question", False),
        "edit_message": ("new_text", False),
    }
