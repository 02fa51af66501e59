"""The tables, as a list of migrations.

`PRAGMA user_version` is the store's format: the number of migrations applied to it. The SQL of a
released migration must never change.
"""

import sqlite3

from host_core.values.errors import HostError

MIGRATIONS = (
    """
    -- `id` is the order of arrival. `position` is the order in the model's context, and is null
    -- until the model may see the message.
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY,
        position INTEGER UNIQUE,
        kind TEXT NOT NULL,
        time TEXT NOT NULL,
        server_id TEXT, channel_id TEXT, thread_id TEXT, audience TEXT,
        author_id TEXT, author_name TEXT,
        content TEXT NOT NULL,
        details TEXT,
        turn_id INTEGER
    );
    CREATE INDEX unseen_messages ON messages (id) WHERE position IS NULL AND kind != 'inner';
    CREATE TABLE receipts (
        server_id TEXT NOT NULL, channel_id TEXT NOT NULL, id TEXT NOT NULL, variant TEXT NOT NULL,
        PRIMARY KEY (server_id, channel_id, id, variant)
    ) WITHOUT ROWID;
    CREATE TABLE decisions (
        message_id INTEGER PRIMARY KEY, action TEXT NOT NULL, decided_by TEXT NOT NULL,
        turn_id INTEGER
    );
    CREATE TABLE waiting (
        id INTEGER PRIMARY KEY,
        kind TEXT NOT NULL,
        message_id INTEGER,
        server_id TEXT NOT NULL, channel_id TEXT, thread_id TEXT, audience TEXT,
        since REAL NOT NULL,
        due REAL NOT NULL
    );
    CREATE INDEX waiting_by_place ON waiting (server_id, channel_id, thread_id, audience);
    CREATE TABLE turns (
        id INTEGER PRIMARY KEY,
        server_id TEXT NOT NULL, channel_id TEXT, thread_id TEXT, audience TEXT,
        place TEXT NOT NULL,
        pin TEXT NOT NULL DEFAULT 'null',
        again INTEGER NOT NULL DEFAULT 0,
        answering INTEGER NOT NULL,
        resumptions INTEGER NOT NULL DEFAULT 0,
        started TEXT NOT NULL, ended TEXT, error TEXT
    );
    CREATE INDEX unfinished_turns ON turns (id) WHERE ended IS NULL;
    CREATE TABLE rounds (
        turn_id INTEGER NOT NULL, number INTEGER NOT NULL,
        message_id INTEGER NOT NULL,
        answering INTEGER NOT NULL,
        calls INTEGER NOT NULL,
        input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL,
        cache_read_tokens INTEGER NOT NULL, cache_write_tokens INTEGER NOT NULL,
        routed INTEGER NOT NULL DEFAULT 0,
        is_private INTEGER NOT NULL DEFAULT 0,
        ends_turn INTEGER NOT NULL DEFAULT 0, wake_in_seconds REAL,
        PRIMARY KEY (turn_id, number)
    ) WITHOUT ROWID;
    CREATE TABLE posts (
        id INTEGER PRIMARY KEY,
        time TEXT NOT NULL,
        turn_id INTEGER, answering INTEGER, round INTEGER NOT NULL, call INTEGER NOT NULL,
        kind TEXT NOT NULL,
        text TEXT NOT NULL,
        server_id TEXT, aim TEXT NOT NULL, landed TEXT NOT NULL,
        state TEXT NOT NULL,
        silences INTEGER NOT NULL,
        fingerprint TEXT,
        draft_id TEXT,
        decided_by TEXT NOT NULL,
        reason TEXT NOT NULL,
        message_id TEXT
    );
    CREATE INDEX posts_by_turn ON posts (turn_id);
    CREATE INDEX posts_by_answering ON posts (answering);
    CREATE INDEX posts_by_draft ON posts (draft_id) WHERE draft_id IS NOT NULL;
    CREATE INDEX posts_in_flight ON posts (id) WHERE state = 'sending';
    CREATE TABLE drafts (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        text TEXT NOT NULL,
        state TEXT NOT NULL,
        reason TEXT NOT NULL,
        place TEXT NOT NULL,
        created TEXT NOT NULL,
        bounced INTEGER NOT NULL
    );
    CREATE INDEX bounced_drafts ON drafts (number) WHERE bounced;
    CREATE TABLE servers (
        id TEXT PRIMARY KEY, name TEXT NOT NULL, family TEXT, send_tools TEXT NOT NULL
    );
    CREATE TABLE channel_choices (
        server_id TEXT NOT NULL, channel_id TEXT NOT NULL, is_open INTEGER NOT NULL,
        PRIMARY KEY (server_id, channel_id)
    ) WITHOUT ROWID;
    """,
    """
    -- `round` and `call` tie a reply, or a call that a tool made, to its posts.
    ALTER TABLE messages ADD round INTEGER;
    ALTER TABLE messages ADD call INTEGER;
    UPDATE messages SET round = rounds.number FROM rounds WHERE rounds.message_id = messages.id;
    CREATE INDEX messages_by_round ON messages (turn_id, round) WHERE round IS NOT NULL;
    DROP INDEX unseen_messages;
    CREATE INDEX unseen_messages ON messages (kind, id) WHERE position IS NULL;
    CREATE INDEX decisions_by_turn ON decisions (turn_id) WHERE turn_id IS NOT NULL;
    ALTER TABLE turns ADD briefing INTEGER;
    ALTER TABLE posts ADD continues INTEGER;
    CREATE TABLE channel_names (
        server_id TEXT NOT NULL, channel_id TEXT NOT NULL, label TEXT NOT NULL,
        aliases TEXT NOT NULL DEFAULT '{}',
        PRIMARY KEY (server_id, channel_id, label)
    ) WITHOUT ROWID;
    INSERT OR IGNORE INTO channel_names (server_id, channel_id, label)
        SELECT server_id, channel_id, json_extract(details, '$.label') FROM messages
        WHERE kind = 'heard' AND channel_id IS NOT NULL AND json_valid(details);

    -- The model's context. Positions up to `cut` are left out, except the messages in `kept`.
    -- A message with an id up to `passed` that has no position yet will never be given one.
    CREATE TABLE context (cut INTEGER NOT NULL, kept TEXT NOT NULL, passed INTEGER NOT NULL);
    INSERT INTO context VALUES (0, '[]', 0);
    CREATE TABLE summaries (
        message_id INTEGER PRIMARY KEY,
        level INTEGER NOT NULL,
        last_position INTEGER NOT NULL,
        since TEXT NOT NULL, until TEXT NOT NULL,
        input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL,
        cache_read_tokens INTEGER NOT NULL, cache_write_tokens INTEGER NOT NULL,
        merged_into INTEGER
    );
    CREATE INDEX current_summaries ON summaries (last_position) WHERE merged_into IS NULL;

    -- The search index, which can all be made again from the tables above.
    -- An entry's `id` is its message's, shifted left by 16 bits, plus its number in that message.
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY,
        folded TEXT NOT NULL,
        is_normal INTEGER NOT NULL,
        time INTEGER NOT NULL,
        kind TEXT NOT NULL,
        server_id TEXT, channel_id TEXT, thread_id TEXT, audience TEXT,
        author_id TEXT, author_name TEXT, folded_author_id TEXT, folded_author_name TEXT,
        size INTEGER NOT NULL,
        text TEXT NOT NULL
    );
    CREATE INDEX entries_by_channel ON entries (channel_id, server_id, id, time, size);
    CREATE VIRTUAL TABLE trigrams USING fts5 (
        folded, content = '', detail = none, columnsize = 0, tokenize = 'trigram case_sensitive 1'
    );
    CREATE VIRTUAL TABLE trigram_uses USING fts5vocab (trigrams, instance);
    CREATE TABLE index_passes (
        name TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, next_id INTEGER NOT NULL
    );
    CREATE TABLE unindexed (message_id INTEGER PRIMARY KEY);
    CREATE TRIGGER message_added AFTER INSERT ON messages BEGIN
        INSERT INTO unindexed VALUES (new.id);
    END;
    CREATE TRIGGER post_added AFTER INSERT ON posts BEGIN
        INSERT INTO unindexed SELECT id FROM messages
        WHERE turn_id = new.turn_id AND round = new.round AND coalesce(call, new.call) = new.call
        ON CONFLICT DO NOTHING;
    END;
    CREATE TRIGGER post_settled AFTER UPDATE ON posts BEGIN
        INSERT INTO unindexed SELECT id FROM messages
        WHERE turn_id = new.turn_id AND round = new.round AND coalesce(call, new.call) = new.call
        ON CONFLICT DO NOTHING;
    END;
    """,
    """
    ALTER TABLE posts ADD within INTEGER;
    ALTER TABLE posts ADD queued_at REAL;
    CREATE INDEX outbox ON posts (id) WHERE state = 'queued';
    ALTER TABLE receipts ADD message_id INTEGER;
    ALTER TABLE waiting ADD sender TEXT;
    -- Consecutive turns that no person asked for. Wakes with no channel count under ''.
    CREATE TABLE streaks (
        channel_id TEXT NOT NULL, server_id TEXT NOT NULL, kind TEXT NOT NULL,
        turns INTEGER NOT NULL, is_stopped INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (channel_id, server_id, kind)
    ) WITHOUT ROWID;
    CREATE TABLE spending (
        day TEXT NOT NULL, purpose TEXT NOT NULL,
        input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL,
        cache_read_tokens INTEGER NOT NULL, cache_write_tokens INTEGER NOT NULL,
        PRIMARY KEY (day, purpose)
    ) WITHOUT ROWID;
    CREATE TABLE channels (
        server_id TEXT NOT NULL, channel_id TEXT NOT NULL,
        descriptor TEXT NOT NULL, is_inferred INTEGER NOT NULL,
        PRIMARY KEY (server_id, channel_id)
    ) WITHOUT ROWID;
    -- How many requests in a row the model's API has refused, and the messages withheld from it.
    ALTER TABLE context ADD refusals INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE context ADD withheld TEXT NOT NULL DEFAULT '[]';
    """,
    """
    -- The state of each server's connection, now or when the host stopped.
    CREATE TABLE connections (
        server_id TEXT PRIMARY KEY, state TEXT NOT NULL, since TEXT NOT NULL, reason TEXT NOT NULL
    ) WITHOUT ROWID;
    ALTER TABLE servers ADD ignores_grant INTEGER NOT NULL DEFAULT 0;
    -- The last message whose entries are in `trigrams`.
    CREATE TABLE trigram_reach (message_id INTEGER NOT NULL);
    INSERT INTO trigram_reach SELECT coalesce(max(id), 0) FROM messages;
    INSERT INTO trigrams (trigrams, rank) VALUES ('automerge', 8);
    """,
    """
    -- It has one row while the operator has paused the agent.
    CREATE TABLE pause (since TEXT NOT NULL);
    ALTER TABLE turns ADD is_cancelled INTEGER NOT NULL DEFAULT 0;
    -- Who woke a turn: a JSON array of [server, id, name], "operator" and "unverified".
    ALTER TABLE turns ADD people TEXT NOT NULL DEFAULT '["unverified"]';
    -- The message that a turn answered when it began. Later ones that it answers have joined it.
    ALTER TABLE turns ADD began_answering INTEGER;
    -- The turn that asked for a wake, whose people the next turn gets.
    ALTER TABLE waiting ADD asked_in INTEGER;
    -- The latest message of each note that plugins keep in the context.
    CREATE TABLE notes (name TEXT PRIMARY KEY, message_id INTEGER NOT NULL) WITHOUT ROWID;

    -- What each round's request showed, by reference: the items of the request that it `extends`,
    -- and then its own `items`. Its preamble is all that it had besides messages.
    CREATE TABLE preambles (
        id INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, json TEXT NOT NULL
    );
    CREATE TABLE requests (
        id INTEGER PRIMARY KEY,
        turn_id INTEGER NOT NULL, round INTEGER NOT NULL, answering INTEGER NOT NULL,
        time TEXT NOT NULL,
        preamble INTEGER NOT NULL,
        extends INTEGER,
        items TEXT NOT NULL,
        UNIQUE (turn_id, round)
    );
    """,
    """
    -- Circles. `store/labels.py` explains labels, and `circles.py` how their numbers are made.
    -- `generation` counts the times that labels have changed.
    CREATE TABLE circle_rules (
        digest INTEGER NOT NULL, generation INTEGER NOT NULL, json TEXT NOT NULL
    );
    INSERT INTO circle_rules VALUES (0, 0, '');
    CREATE TABLE channel_privacy (
        server_id TEXT NOT NULL, channel_id TEXT NOT NULL,
        is_private INTEGER, parent_id TEXT, parent_prefix TEXT,
        PRIMARY KEY (server_id, channel_id)
    ) WITHOUT ROWID;
    CREATE INDEX threads_by_parent ON channel_privacy (server_id, parent_id)
        WHERE parent_id IS NOT NULL;
    -- The circle that a room was in during a span of turns. `last_turn` is null if it still is.
    CREATE TABLE memberships (
        server_id TEXT NOT NULL, channel_id TEXT, audience TEXT,
        circle INTEGER NOT NULL, first_turn INTEGER NOT NULL, last_turn INTEGER
    );
    CREATE INDEX rooms ON memberships (server_id, channel_id, audience) WHERE last_turn IS NULL;
    CREATE INDEX rooms_by_circle ON memberships (circle) WHERE last_turn IS NULL;
    CREATE TABLE mixed_labels (
        label INTEGER NOT NULL, circle INTEGER NOT NULL, PRIMARY KEY (label, circle)
    ) WITHOUT ROWID;
    CREATE INDEX mixed_labels_by_circle ON mixed_labels (circle);
    -- `reads` is a JSON array of the circles that could be read, or null for all.
    ALTER TABLE turns ADD label INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE turns ADD reads TEXT;
    ALTER TABLE summaries ADD label INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE summaries ADD reads TEXT;
    ALTER TABLE summaries ADD after_turn INTEGER NOT NULL DEFAULT 0;
    DROP INDEX current_summaries;
    CREATE INDEX current_summaries ON summaries (label, last_position) WHERE merged_into IS NULL;
    ALTER TABLE posts ADD sent TEXT;
    ALTER TABLE drafts ADD turn_id INTEGER;
    UPDATE drafts SET turn_id =
        (SELECT turn_id FROM posts WHERE draft_id = drafts.id ORDER BY id LIMIT 1);
    -- An entry with an `origin` repeats only the posted words of a message with that label.
    ALTER TABLE entries ADD label INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE entries ADD origin INTEGER;
    ALTER TABLE entries ADD turn_id INTEGER;
    CREATE INDEX entries_by_label ON entries (label);

    -- A message with no place now keeps its conversation, in the columns that `waiting` uses.
    UPDATE messages SET
        thread_id = coalesce(
            json_extract(details, '$.metadata.mcplChannelId'),
            json_extract(details, '$.metadata.channelId')
        ),
        audience = iif(
            'chat:private' IN (SELECT value FROM json_each(details, '$.tags')),
            coalesce(author_id, ''), NULL
        )
        WHERE kind = 'heard' AND channel_id IS NULL AND json_valid(details);
    UPDATE messages SET thread_id = waiting.thread_id FROM waiting
        WHERE waiting.kind = 'message' AND messages.id = message_id AND messages.channel_id IS NULL
            AND waiting.channel_id IS NULL AND waiting.thread_id != 'private';
    UPDATE waiting SET thread_id = NULL, audience = ''
        WHERE channel_id IS NULL AND thread_id = 'private';
    UPDATE turns SET thread_id = NULL, audience = ''
        WHERE channel_id IS NULL AND thread_id = 'private';
    -- Format 4 queued some messages under no place, although they had one.
    UPDATE waiting SET channel_id = m.channel_id, thread_id = m.thread_id, audience = m.audience
        FROM messages AS m WHERE waiting.kind = 'message' AND m.id = message_id;
    INSERT INTO channel_privacy SELECT DISTINCT server_id, channel_id, 1, NULL, NULL FROM messages
        WHERE kind = 'heard' AND channel_id IS NOT NULL AND audience IS NULL
            AND instr(details, '"chat:private"') AND json_valid(details)
            AND 'chat:private' IN (SELECT value FROM json_each(details, '$.tags'));
    INSERT INTO memberships
        SELECT DISTINCT server_id, coalesce(channel_id, thread_id), audience, 0, 0, NULL
        FROM messages WHERE server_id IS NOT NULL;
    -- A server's tool may have shown any known channel to the turns so far.
    INSERT INTO memberships
        SELECT DISTINCT server_id, channel_id, NULL, 0, 0, (SELECT max(id) FROM turns)
        FROM channel_names WHERE EXISTS (SELECT 1 FROM turns);

    -- The order of the model's context, which `store/context.py` explains. `messages.position`
    -- now only ties a reply to its results.
    CREATE TABLE placements (
        position INTEGER NOT NULL, post_id INTEGER NOT NULL,
        label INTEGER NOT NULL, message_id INTEGER NOT NULL,
        PRIMARY KEY (position, post_id)
    ) WITHOUT ROWID;
    INSERT INTO placements
        SELECT position, 0, 0, id FROM messages WHERE position IS NOT NULL AND kind != 'result';
    CREATE INDEX placements_by_label ON placements (label, position, message_id);
    CREATE INDEX placements_by_message ON placements (message_id);
    CREATE TABLE unread (
        message_id INTEGER PRIMARY KEY,
        label INTEGER NOT NULL, is_notice INTEGER NOT NULL, is_held INTEGER NOT NULL,
        server_id TEXT, channel_id TEXT, thread_id TEXT, audience TEXT
    );
    INSERT INTO unread
        SELECT id, 0, kind = 'notice', EXISTS (
            SELECT 1 FROM waiting AS w WHERE w.kind = 'message' AND w.message_id <= m.id
                AND w.server_id = m.server_id AND w.channel_id IS m.channel_id
                AND w.thread_id IS m.thread_id AND w.audience IS m.audience
        ), server_id, channel_id, thread_id, audience
        FROM messages AS m WHERE position IS NULL
            AND (kind = 'notice' OR kind = 'heard' AND id > (SELECT passed FROM context));
    CREATE INDEX unread_by_label ON unread (label) WHERE NOT is_held AND NOT is_notice;
    CREATE INDEX unread_notices ON unread (label) WHERE is_notice;
    -- A label's unread messages with ids up to `passed` will never be put into the context.
    CREATE TABLE backlogs (label INTEGER PRIMARY KEY, passed INTEGER NOT NULL);
    CREATE INDEX held ON unread (server_id, channel_id, thread_id, audience) WHERE is_held;
    DROP INDEX unseen_messages;
    CREATE TABLE views (
        label INTEGER PRIMARY KEY,
        cut INTEGER NOT NULL, kept TEXT NOT NULL, summaries TEXT NOT NULL,
        base INTEGER NOT NULL DEFAULT 0, notes TEXT NOT NULL DEFAULT '{}'
    );
    INSERT INTO views (label, cut, kept, summaries) SELECT 0, cut, kept, (
        SELECT json_group_array(message_id) FROM summaries WHERE merged_into IS NULL
    ) FROM context;
    INSERT INTO views SELECT -turns.id, cut, kept, summaries,
        (SELECT coalesce(max(position), 0) FROM messages),
        (SELECT json_group_object(name, message_id) FROM notes)
        FROM turns, views WHERE ended IS NULL AND views.label = 0;
    ALTER TABLE notes RENAME TO old_notes;
    CREATE TABLE notes (
        label INTEGER NOT NULL, name TEXT NOT NULL,
        message_id INTEGER NOT NULL, position INTEGER NOT NULL,
        PRIMARY KEY (label, name)
    ) WITHOUT ROWID;
    INSERT INTO notes
        SELECT 0, name, id, position FROM old_notes JOIN messages ON id = message_id;
    DROP TABLE old_notes;
    -- `refusals` is a JSON object with a count for each view.
    ALTER TABLE context RENAME TO old_context;
    CREATE TABLE context (
        last_position INTEGER NOT NULL, refusals TEXT NOT NULL, withheld TEXT NOT NULL
    );
    INSERT INTO context SELECT (SELECT coalesce(max(position), 0) FROM messages),
        json_object('0', refusals), withheld FROM old_context;
    DROP TABLE old_context;
    -- How many items of the request that it extends a request repeats, if not all.
    ALTER TABLE requests ADD repeats INTEGER;

    -- The fair queue: the servers that have wakes waiting, and the people on each, in the order of
    -- their `rank`. Wakes with no author wait under the person ''.
    ALTER TABLE waiting ADD person TEXT NOT NULL DEFAULT '';
    UPDATE waiting SET person = author_id FROM messages
        WHERE waiting.kind = 'message' AND messages.id = message_id AND author_id IS NOT NULL;
    CREATE INDEX waiting_by_person ON waiting (server_id, person);
    CREATE INDEX waiting_by_time ON waiting (due) WHERE due > 0;
    CREATE TABLE waiting_servers (
        rank INTEGER PRIMARY KEY, server_id TEXT NOT NULL UNIQUE, wakes INTEGER NOT NULL
    );
    CREATE TABLE waiting_people (
        rank INTEGER PRIMARY KEY, server_id TEXT NOT NULL, person TEXT NOT NULL,
        wakes INTEGER NOT NULL, UNIQUE (server_id, person)
    );
    CREATE INDEX waiting_people_in_order ON waiting_people (server_id);
    INSERT INTO waiting_servers SELECT min(id), server_id, count(*) FROM waiting GROUP BY 2;
    INSERT INTO waiting_people
        SELECT min(id), server_id, person, count(*) FROM waiting GROUP BY 2, 3;
    CREATE TRIGGER wake_added AFTER INSERT ON waiting BEGIN
        INSERT INTO waiting_servers VALUES (NULL, new.server_id, 1)
            ON CONFLICT (server_id) DO UPDATE SET wakes = wakes + 1;
        INSERT INTO waiting_people VALUES (NULL, new.server_id, new.person, 1)
            ON CONFLICT (server_id, person) DO UPDATE SET wakes = wakes + 1;
    END;
    CREATE TRIGGER wake_removed AFTER DELETE ON waiting BEGIN
        UPDATE waiting_servers SET wakes = wakes - 1 WHERE server_id = old.server_id;
        DELETE FROM waiting_servers WHERE server_id = old.server_id AND wakes = 0;
        UPDATE waiting_people SET wakes = wakes - 1
            WHERE server_id = old.server_id AND person = old.person;
        DELETE FROM waiting_people
            WHERE server_id = old.server_id AND person = old.person AND wakes = 0;
    END;
    """,
    """
    -- Requests for approval. `call` is null for prose, and `text` and `aim` are set for a post.
    -- `made_in` is the turn in which the call was made. `wake_id` is the message that told the
    -- room the outcome, and `result_id` has the call's result.
    CREATE TABLE approvals (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        state TEXT NOT NULL,
        turn_id INTEGER NOT NULL, place TEXT NOT NULL, people TEXT NOT NULL,
        call TEXT, text TEXT, aim TEXT NOT NULL, draft_id TEXT,
        required_by TEXT NOT NULL,
        created REAL NOT NULL, expires REAL NOT NULL, alerted REAL,
        answered REAL, answered_by TEXT, answered_through TEXT,
        made_in INTEGER, wake_id INTEGER, result_id INTEGER
    );
    CREATE INDEX open_approvals ON approvals (number)
        WHERE state IN ('pending', 'approved', 'running');
    CREATE INDEX approvals_by_time ON approvals (created);
    CREATE INDEX approvals_by_alert ON approvals (alerted);
    CREATE INDEX approvals_by_turn ON approvals (turn_id);
    CREATE INDEX approvals_by_wake ON approvals (wake_id);
    -- The turns of the last hour that count against agent.max_turns_per_person.
    CREATE TABLE turns_by_person (
        server_id TEXT NOT NULL, person TEXT NOT NULL, turn_id INTEGER NOT NULL, time REAL NOT NULL,
        PRIMARY KEY (server_id, person, turn_id)
    ) WITHOUT ROWID;
    CREATE INDEX turns_by_person_in_order ON turns_by_person (time);
    -- Each person's share of the requests. A column that does not apply has ''.
    CREATE TABLE costs (
        day TEXT NOT NULL, model TEXT NOT NULL, server_id TEXT NOT NULL, channel_id TEXT NOT NULL,
        person_server_id TEXT NOT NULL, person TEXT NOT NULL, name TEXT NOT NULL,
        input_tokens REAL NOT NULL, output_tokens REAL NOT NULL, cache_read_tokens REAL NOT NULL,
        cost REAL,
        PRIMARY KEY (day, model, server_id, channel_id, person_server_id, person)
    ) WITHOUT ROWID;

    -- Messages whose files wait for a converter, and the content that converted ones came with.
    CREATE TABLE unconverted (
        message_id INTEGER PRIMARY KEY,
        server_id TEXT NOT NULL, channel_id TEXT, thread_id TEXT, audience TEXT
    );
    CREATE INDEX unconverted_by_place ON unconverted (server_id, channel_id, thread_id, audience);
    CREATE TABLE originals (message_id INTEGER PRIMARY KEY, content TEXT NOT NULL);

    -- The index of words for `recall`, by entry, and the last message that it covers.
    CREATE VIRTUAL TABLE terms USING fts5 (
        words, content = '', detail = none, columnsize = 0,
        tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"
    );
    CREATE TABLE term_reach (message_id INTEGER NOT NULL);
    INSERT INTO term_reach VALUES (0);

    -- Forgetting. The ids are JSON arrays. `cleanup` is what the files still need.
    CREATE TABLE erasures (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, cause TEXT NOT NULL,
        server_id TEXT, author_id TEXT, channel_id TEXT,
        message_ids TEXT NOT NULL, changed_ids TEXT NOT NULL, turn_ids TEXT NOT NULL,
        copy_digests TEXT NOT NULL, cleanup INTEGER NOT NULL
    );
    CREATE INDEX erasures_by_server ON erasures (server_id) WHERE server_id IS NOT NULL;
    CREATE INDEX unclean_erasures ON erasures (cleanup) WHERE cleanup > 0;
    -- The last erasure that each plugin has dealt with.
    CREATE TABLE plugin_erasures (plugin TEXT PRIMARY KEY, erasure_id INTEGER NOT NULL);
    CREATE INDEX own_messages ON messages (turn_id) WHERE kind != 'heard';
    CREATE INDEX amendments ON messages (json_extract(details, '$.message_id'))
        WHERE kind = 'heard'
        AND (instr(details, '"chat:edited"') OR instr(details, '"chat:reaction'))
        AND json_valid(details);
    -- `written_for` is a summary's first label. One that `is_stale` is to be written again.
    ALTER TABLE summaries ADD written_for INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE summaries ADD is_stale INTEGER NOT NULL DEFAULT 0;
    UPDATE summaries SET written_for = label WHERE label > 0;
    CREATE INDEX stale_summaries ON summaries (level) WHERE is_stale;
    """,
    """
    -- A transcript looks up the turns of each of its messages, and every status the open drafts.
    CREATE INDEX turns_by_answering ON turns (answering);
    CREATE INDEX open_drafts ON drafts (number) WHERE state IN ('held', 'unconfirmed');
    """,
)

OLDEST_READABLE = 4
"""Commands that only read work on a store of this format or later, which they cannot migrate."""


def version(db: sqlite3.Connection) -> int:
    """Returns the store's format, and refuses one that is newer than this program."""
    found: int = db.execute("PRAGMA user_version").fetchone()[0]
    if found > len(MIGRATIONS):
        raise HostError(
            f"it has format {found}, and this mcpl-host reads up to {len(MIGRATIONS)}. "
            "Upgrade mcpl-host"
        )
    return found


def migrate(db: sqlite3.Connection) -> None:
    """Applies the missing migrations in one transaction.

    If one fails, the store keeps its format and still opens in the version that wrote it.
    """
    if scripts := ";".join(MIGRATIONS[version(db) :]):
        db.executescript(f"BEGIN; {scripts}; PRAGMA user_version = {len(MIGRATIONS)}; COMMIT;")


def has_table(db: sqlite3.Connection, name: str) -> bool:
    """Whether a table exists. One that came after `OLDEST_READABLE` may not, for a reader."""
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone())


def require_readable(db: sqlite3.Connection) -> int:
    """Returns the format, and refuses one that is too old to read without migrating it."""
    if (found := version(db)) < OLDEST_READABLE:
        raise HostError(f"it has the older format {found}. Start the host once, which upgrades it")
    return found
