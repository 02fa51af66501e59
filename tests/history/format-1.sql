BEGIN TRANSACTION;
CREATE TABLE channel_choices (
        server_id TEXT NOT NULL, channel_id TEXT NOT NULL, is_open INTEGER NOT NULL,
        PRIMARY KEY (server_id, channel_id)
    ) WITHOUT ROWID;
INSERT INTO "channel_choices" VALUES('chat','a',1);
INSERT INTO "channel_choices" VALUES('chat','b',1);
CREATE TABLE decisions (
        message_id INTEGER PRIMARY KEY, action TEXT NOT NULL, decided_by TEXT NOT NULL,
        turn_id INTEGER
    );
INSERT INTO "decisions" VALUES(1,'now','plugin waking',1);
INSERT INTO "decisions" VALUES(7,'never','plugin waking',NULL);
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
INSERT INTO "messages" VALUES(1,1,'heard','2026-12-25T10:08:48.152+00:00','chat','a',NULL,NULL,'ann','Ann','[{"text":"When is the launch?","type":"text"}]','{"label":"#hall","message_id":"m1","event_id":null,"feature_set":null,"timestamp":"2026-12-25T10:08:48.149307+00:00","tags":["chat:addressed","chat:from-human","chat:mention"],"metadata":{}}',NULL);
INSERT INTO "messages" VALUES(2,2,'notice','2026-12-25T10:08:48.155+00:00',NULL,NULL,NULL,NULL,NULL,NULL,'[{"text":"This turn answers channel ''a'' on server ''chat''.","type":"text"}]',NULL,NULL);
INSERT INTO "messages" VALUES(3,3,'said','2026-12-25T10:08:48.169+00:00','chat','a',NULL,NULL,'wren','wren','[{"text":"Looking.","type":"text"},{"id":"call_a200f910d6b2","name":"chat--read","server_id":"chat","server_tool":"read","type":"tool_call"},{"id":"call_20e3199ea801","name":"channel_publish","arguments":{"content":"Bring a torch","channelId":"b"},"type":"tool_call"}]',NULL,1);
INSERT INTO "messages" VALUES(4,4,'result','2026-12-25T10:08:48.175+00:00',NULL,NULL,NULL,NULL,NULL,NULL,'[{"call_id":"call_a200f910d6b2","content":[{"text":"contents","type":"text"}],"type":"tool_result"}]',NULL,1);
INSERT INTO "messages" VALUES(5,5,'result','2026-12-25T10:08:48.178+00:00',NULL,NULL,NULL,NULL,NULL,NULL,'[{"call_id":"call_20e3199ea801","content":[{"text":"Posted to channel ''b'' on server ''chat'', placed by the server, as message ''p2''.","type":"text"}],"type":"tool_result"}]',NULL,1);
INSERT INTO "messages" VALUES(6,6,'said','2026-12-25T10:08:48.186+00:00','chat','a',NULL,NULL,'wren','wren','[{"text":"Friday.","type":"text"}]',NULL,1);
INSERT INTO "messages" VALUES(7,NULL,'heard','2026-12-25T10:08:48.196+00:00','chat','b',NULL,NULL,'ann','Ann','[{"text":"unread chatter","type":"text"}]','{"label":"#b","message_id":"m5","event_id":null,"feature_set":null,"timestamp":"2026-12-25T10:08:48.195728+00:00","tags":["chat:ambient"],"metadata":{}}',NULL);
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
INSERT INTO "posts" VALUES(1,'2026-12-25T10:08:48.174+00:00',1,1,1,2,'publish','Bring a torch','chat','["chat","b",null,null]','["chat","b"]','delivered',1,NULL,NULL,'kernel','','p2');
INSERT INTO "posts" VALUES(2,'2026-12-25T10:08:48.180+00:00',1,1,1,0,'prose','Looking.','chat','["chat","a",null,null]','["chat","a"]','delivered',0,NULL,NULL,'routing','','p3');
INSERT INTO "posts" VALUES(3,'2026-12-25T10:08:48.187+00:00',1,1,2,0,'prose','Friday.','chat','["chat","a",null,null]','["chat","a"]','delivered',0,NULL,NULL,'routing','','p4');
CREATE TABLE receipts (
        server_id TEXT NOT NULL, channel_id TEXT NOT NULL, id TEXT NOT NULL, variant TEXT NOT NULL,
        PRIMARY KEY (server_id, channel_id, id, variant)
    ) WITHOUT ROWID;
INSERT INTO "receipts" VALUES('chat','a','m1','');
INSERT INTO "receipts" VALUES('chat','b','m5','');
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
INSERT INTO "rounds" VALUES(1,1,3,1,2,0,0,0,0,1,0,0,NULL);
INSERT INTO "rounds" VALUES(1,2,6,1,0,0,0,0,0,1,0,0,NULL);
CREATE TABLE servers (
        id TEXT PRIMARY KEY, name TEXT NOT NULL, family TEXT, send_tools TEXT NOT NULL
    );
INSERT INTO "servers" VALUES('chat','stand-in',NULL,'[]');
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
INSERT INTO "turns" VALUES(1,'chat','a',NULL,NULL,'["chat","a",null,null]','null',0,1,0,'2026-12-25T10:08:48.154+00:00','2026-12-25T10:08:48.193+00:00',NULL);
CREATE TABLE waiting (
        id INTEGER PRIMARY KEY,
        kind TEXT NOT NULL,
        message_id INTEGER,
        server_id TEXT NOT NULL, channel_id TEXT, thread_id TEXT, audience TEXT,
        since REAL NOT NULL,
        due REAL NOT NULL
    );
CREATE INDEX unseen_messages ON messages (id) WHERE position IS NULL AND kind != 'inner';
CREATE INDEX waiting_by_place ON waiting (server_id, channel_id, thread_id, audience);
CREATE INDEX unfinished_turns ON turns (id) WHERE ended IS NULL;
CREATE INDEX posts_by_turn ON posts (turn_id);
CREATE INDEX posts_by_answering ON posts (answering);
CREATE INDEX posts_by_draft ON posts (draft_id) WHERE draft_id IS NOT NULL;
CREATE INDEX posts_in_flight ON posts (id) WHERE state = 'sending';
CREATE INDEX bounced_drafts ON drafts (number) WHERE bounced;
COMMIT;
PRAGMA user_version = 1;
