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
    , round INTEGER, call INTEGER);
INSERT INTO messages VALUES(1,1,'heard','2026-12-25T18:10:14.463+00:00','chat','a',NULL,NULL,'ann','Ann','[{"text":"When is the launch?","type":"text"}]','{"label":"#hall","message_id":"m1","event_id":null,"feature_set":null,"timestamp":"2026-12-25T18:10:14.456092+00:00","tags":["chat:addressed","chat:from-human","chat:mention"],"metadata":{}}',NULL,NULL,NULL);
INSERT INTO messages VALUES(2,2,'notice','2026-12-25T18:10:14.470+00:00',NULL,NULL,NULL,NULL,NULL,NULL,'[{"text":"This turn answers channel ''a'' on server ''chat''.","type":"text"}]',NULL,NULL,NULL,NULL);
INSERT INTO messages VALUES(3,3,'said','2026-12-25T18:10:14.482+00:00','chat','a',NULL,NULL,'wren','wren','[{"text":"Looking.","type":"text"},{"id":"call_1c39fcc8bb52","name":"chat--read","server_id":"chat","server_tool":"read","type":"tool_call"},{"id":"call_2eb30efdd2e6","name":"channel_publish","arguments":{"channelId":"b","content":"Bring a torch"},"type":"tool_call"}]',NULL,1,1,NULL);
INSERT INTO messages VALUES(4,4,'result','2026-12-25T18:10:14.492+00:00',NULL,NULL,NULL,NULL,NULL,NULL,'[{"call_id":"call_1c39fcc8bb52","content":[{"text":"contents","type":"text"}],"name":"chat--read","type":"tool_result"}]',NULL,1,NULL,NULL);
INSERT INTO messages VALUES(5,5,'result','2026-12-25T18:10:14.498+00:00',NULL,NULL,NULL,NULL,NULL,NULL,'[{"call_id":"call_2eb30efdd2e6","content":[{"text":"Posted to channel ''b'' on server ''chat'', placed by the server, as message ''p2''.","type":"text"}],"name":"channel_publish","type":"tool_result"}]',NULL,1,NULL,NULL);
INSERT INTO messages VALUES(6,6,'said','2026-12-25T18:10:14.514+00:00','chat','a',NULL,NULL,'wren','wren','[{"text":"Friday.","type":"text"}]',NULL,1,2,NULL);
INSERT INTO messages VALUES(7,NULL,'heard','2026-12-25T18:10:14.530+00:00','chat','b',NULL,NULL,'ann','Ann','[{"text":"unread chatter","type":"text"}]','{"label":"#b","message_id":"m5","event_id":null,"feature_set":null,"timestamp":"2026-12-25T18:10:14.529598+00:00","tags":["chat:ambient"],"metadata":{}}',NULL,NULL,NULL);
CREATE TABLE receipts (
        server_id TEXT NOT NULL, channel_id TEXT NOT NULL, id TEXT NOT NULL, variant TEXT NOT NULL, message_id INTEGER,
        PRIMARY KEY (server_id, channel_id, id, variant)
    ) WITHOUT ROWID;
INSERT INTO receipts VALUES('chat','a','m1','',1);
INSERT INTO receipts VALUES('chat','b','m5','',7);
CREATE TABLE decisions (
        message_id INTEGER PRIMARY KEY, action TEXT NOT NULL, decided_by TEXT NOT NULL,
        turn_id INTEGER
    );
INSERT INTO decisions VALUES(1,'now','plugin waking',1);
INSERT INTO decisions VALUES(7,'never','plugin waking',NULL);
CREATE TABLE waiting (
        id INTEGER PRIMARY KEY,
        kind TEXT NOT NULL,
        message_id INTEGER,
        server_id TEXT NOT NULL, channel_id TEXT, thread_id TEXT, audience TEXT,
        since REAL NOT NULL,
        due REAL NOT NULL
    , sender TEXT);
CREATE TABLE turns (
        id INTEGER PRIMARY KEY,
        server_id TEXT NOT NULL, channel_id TEXT, thread_id TEXT, audience TEXT,
        place TEXT NOT NULL,
        pin TEXT NOT NULL DEFAULT 'null',
        again INTEGER NOT NULL DEFAULT 0,
        answering INTEGER NOT NULL,
        resumptions INTEGER NOT NULL DEFAULT 0,
        started TEXT NOT NULL, ended TEXT, error TEXT
    , briefing INTEGER);
INSERT INTO turns VALUES(1,'chat','a',NULL,NULL,'["chat","a",null,null]','null',0,1,0,'2026-12-25T18:10:14.470+00:00','2026-12-25T18:10:14.527+00:00',NULL,2);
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
INSERT INTO rounds VALUES(1,1,3,1,2,0,0,0,0,1,0,0,NULL);
INSERT INTO rounds VALUES(1,2,6,1,0,0,0,0,0,1,0,0,NULL);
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
    , continues INTEGER, within INTEGER, queued_at REAL);
INSERT INTO posts VALUES(1,'2026-12-25T18:10:14.488+00:00',1,1,1,2,'publish','Bring a torch','chat','["chat","b",null,null]','["chat","b"]','delivered',1,NULL,NULL,'kernel','','p2',NULL,NULL,NULL);
INSERT INTO posts VALUES(2,'2026-12-25T18:10:14.501+00:00',1,1,1,0,'prose','Looking.','chat','["chat","a",null,null]','["chat","a"]','delivered',0,NULL,NULL,'routing','','p3',NULL,NULL,NULL);
INSERT INTO posts VALUES(3,'2026-12-25T18:10:14.517+00:00',1,1,2,0,'prose','Friday.','chat','["chat","a",null,null]','["chat","a"]','delivered',0,NULL,NULL,'routing','','p4',NULL,NULL,NULL);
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
CREATE TABLE servers (
        id TEXT PRIMARY KEY, name TEXT NOT NULL, family TEXT, send_tools TEXT NOT NULL
    , ignores_grant INTEGER NOT NULL DEFAULT 0);
INSERT INTO servers VALUES('chat','stand-in',NULL,'[]',0);
CREATE TABLE channel_choices (
        server_id TEXT NOT NULL, channel_id TEXT NOT NULL, is_open INTEGER NOT NULL,
        PRIMARY KEY (server_id, channel_id)
    ) WITHOUT ROWID;
INSERT INTO channel_choices VALUES('chat','a',1);
INSERT INTO channel_choices VALUES('chat','b',1);
CREATE TABLE channel_names (
        server_id TEXT NOT NULL, channel_id TEXT NOT NULL, label TEXT NOT NULL,
        aliases TEXT NOT NULL DEFAULT '{}',
        PRIMARY KEY (server_id, channel_id, label)
    ) WITHOUT ROWID;
INSERT INTO channel_names VALUES('chat','a','#hall','{"platform_id":null,"metadata":{}}');
INSERT INTO channel_names VALUES('chat','b','#b','{"platform_id":null,"metadata":{}}');
CREATE TABLE context (cut INTEGER NOT NULL, kept TEXT NOT NULL, passed INTEGER NOT NULL, refusals INTEGER NOT NULL DEFAULT 0, withheld TEXT NOT NULL DEFAULT '[]');
INSERT INTO context VALUES(0,'[]',0,0,'[]');
CREATE TABLE summaries (
        message_id INTEGER PRIMARY KEY,
        level INTEGER NOT NULL,
        last_position INTEGER NOT NULL,
        since TEXT NOT NULL, until TEXT NOT NULL,
        input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL,
        cache_read_tokens INTEGER NOT NULL, cache_write_tokens INTEGER NOT NULL,
        merged_into INTEGER
    );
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
INSERT INTO entries VALUES(65536,'WwhenWisWtheWlaunchW?',1,1798222214463,'heard','chat','a',NULL,NULL,'ann','Ann','ann','ann',19,'When is the launch?');
INSERT INTO entries VALUES(196608,'WlookingW. [Wtool_useW: WchatW--WreadW]',1,1798222214482,'said','chat','a',NULL,NULL,'wren','wren','wren','wren',31,'Looking. [tool_use: chat--read]');
INSERT INTO entries VALUES(196609,'[Wchannel_publishW] WbringWaWtorchW',1,1798222214482,'said','chat','b',NULL,NULL,'wren','wren','wren','wren',31,'[channel_publish] Bring a torch');
INSERT INTO entries VALUES(262144,'[Wtool_resultW: WchatW--WreadW]',1,1798222214492,'result',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,25,'[tool_result: chat--read]');
INSERT INTO entries VALUES(327680,'[Wtool_resultW: Wchannel_publishW]',1,1798222214498,'result',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,30,'[tool_result: channel_publish]');
INSERT INTO entries VALUES(393216,'WfridayW.',1,1798222214514,'said','chat','a',NULL,NULL,'wren','wren','wren','wren',7,'Friday.');
INSERT INTO entries VALUES(458752,'WunreadWchatterW',1,1798222214530,'heard','chat','b',NULL,NULL,'ann','Ann','ann','ann',14,'unread chatter');
CREATE VIRTUAL TABLE trigrams USING fts5 (
        folded, content = '', detail = none, columnsize = 0, tokenize = 'trigram case_sensitive 1'
    );
DELETE FROM trigrams_data;
INSERT INTO trigrams_data VALUES(1,X'06813B');
INSERT INTO trigrams_data VALUES(10,X'000000000107070007010101020101030101040101050101060101070101');
INSERT INTO trigrams_data VALUES(137438953473,X'0000007904303F0A0A010103573F0A01020269730102026C610102027468010202776801010361756E01010363685701010365576C0102026E5701010368573F01020265570103016E0101036973570101036C61750101036E57690102026368010103735774010103746865010103756E6301010377686501040606050505050606060506050406060605060606');
INSERT INTO trigrams_data VALUES(274877906945,X'000001670430205762030301630302025B570301032D2D5703020257720301032E205B0301033A2057030103570A0A0302022D2D0302022E200302023A200302025D200302026157030202627203020263680302026C6F0302027265030202746F0301035B5763030301740301035D20570303015B0301035F7075030202757303010361577403020264570302026E6E0302027457030103626C6903020272690301036368570303016103010364575D03010365573A03020261640302026C5F03010367572E0303016103010368570A0303015D030202616E03030174030103696E6703020273680301036B696E0301036C5F700303017503020269730302026F6F0301036E656C03020267570302026E650301036F6B690302026C5F0302026F6B0303016C03020272630301037075620301037263680302026561030202696E030103736557030202685703010374572D0302026F6F0303017203010375626C0302027365030406040506050606060505050505050505050506040604060506050505060506040606050506040604050406050606040505060505060505040506060505060506050406');
INSERT INTO trigrams_data VALUES(412316860417,X'0000020204300A0A5B0302025B5703010320576203000003016303000002025B5703000001032D2D570300000202577203000001032E205B03000001033A20570300000103570A0A03000002022D2D03000002022E2003000002023A2003000002025D0A0303012003000002026157030000020262720300000202636803000002026C6F030000020272650300000202746F03000001035B576303000003017403000001035D0A0A030202205703000003015B030001035F70750300000202757303000001036157740300000202645703000002026E6E030000020274570300000103626C69030000020272690300000103636857030000030161030000010364575D030000010365573A0300000202616403000002026C5F030000010367572E030000030161030000010368570A03000003015D0300000202616E0300000301740300000103696E670300000202736803000001036B696E03000001036C5F700300000301750300000202697303000002026F6F03000001036E656C0300000202675703000002026E6503000001036F6B6903000002026C5F03000002026F6B03000003016C0300000202726303000001037075620300000103726368030000020265610300000202696E030000010373655703000002026857030000010374572D03000002026F6F030000030172030000010375626C03000002027365030000040605080607080708080807070705060707070707070806060705080708070707080708060808070708060806070608070808060707080707080707060708080707080708070608');
INSERT INTO trigrams_data VALUES(549755813889,X'000000AF04302057630401032D2D5704020257720401033A2057040103572D2D0402023A200402025D0A04020263680402027265040202746F0401035B57740401035D0A0A0401035F7265040103616457040202745704010363686104010364575D04010365616404020273750401036861740401036C5F7204020274570401036F6C5F0402026F6C0401037265610403017304010373756C04010374572D0403013A0402026F6F040103756C740404060605060605050505050606060605060606050606050605060406060405');
INSERT INTO trigrams_data VALUES(687194767361,X'000000C104302057630501033A2057050103573A200502025D0A0502026368050202746F0501035B57740501035D0A0A0501035F70750502027265050103616E6E050103626C69050103636861050103656C5F050202737505010368575D050202616E0501036973680501036C5F7005030172050202697305020274570501036E656C0502026E650501036F6C5F0502026F6C050103707562050103726573050103736857050202756C05010374573A0502026F6F05010375626C0502026C740504060606050505060606050606060605060506060405050605060506060605060506');
INSERT INTO trigrams_data VALUES(824633720833,X'0000003904302E0A0A060103572E0A060202667206010361795706010364617906010366726906010369646106010372696406010379572E06040606050606060606');
INSERT INTO trigrams_data VALUES(962072674305,X'0000005E0430570A0A0702026368070202756E070103616457070202747407010363686107010364576307010365616407020272570701036861740701036E726507010372570A07020265610701037465720702027465070103756E720704060505060506060605060606050605');
DELETE FROM trigrams_idx;
INSERT INTO trigrams_idx VALUES(1,X'',2);
INSERT INTO trigrams_idx VALUES(2,X'',2);
INSERT INTO trigrams_idx VALUES(3,X'',2);
INSERT INTO trigrams_idx VALUES(4,X'',2);
INSERT INTO trigrams_idx VALUES(5,X'',2);
INSERT INTO trigrams_idx VALUES(6,X'',2);
INSERT INTO trigrams_idx VALUES(7,X'',2);
DELETE FROM trigrams_config;
INSERT INTO trigrams_config VALUES('automerge',8);
INSERT INTO trigrams_config VALUES('version',4);
CREATE VIRTUAL TABLE trigram_uses USING fts5vocab (trigrams, instance);
CREATE TABLE index_passes (
        name TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, next_id INTEGER NOT NULL
    );
INSERT INTO index_passes VALUES('rows','beec1701d86038a6',0);
INSERT INTO index_passes VALUES('renderers','9969041af2e32c59, 1, Unicode 14.0.0',0);
CREATE TABLE unindexed (message_id INTEGER PRIMARY KEY);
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
INSERT INTO spending VALUES('2026-12-25','round',0,0,0,0);
CREATE TABLE channels (
        server_id TEXT NOT NULL, channel_id TEXT NOT NULL,
        descriptor TEXT NOT NULL, is_inferred INTEGER NOT NULL,
        PRIMARY KEY (server_id, channel_id)
    ) WITHOUT ROWID;
INSERT INTO channels VALUES('chat','a','{"server_id":"chat","id":"a","type":"chat","label":"#hall","direction":"bidirectional","address":null,"metadata":{},"initially_open":true,"publish_target":null,"longest_history":0}',0);
INSERT INTO channels VALUES('chat','b','{"server_id":"chat","id":"b","type":"chat","label":"#b","direction":"bidirectional","address":null,"metadata":{},"initially_open":true,"publish_target":null,"longest_history":0}',0);
CREATE TABLE connections (
        server_id TEXT PRIMARY KEY, state TEXT NOT NULL, since TEXT NOT NULL, reason TEXT NOT NULL
    ) WITHOUT ROWID;
INSERT INTO connections VALUES('chat','connected','2026-12-25T18:10:14.463+00:00','');
CREATE TABLE trigram_reach (message_id INTEGER NOT NULL);
INSERT INTO trigram_reach VALUES(7);
CREATE INDEX waiting_by_place ON waiting (server_id, channel_id, thread_id, audience);
CREATE INDEX unfinished_turns ON turns (id) WHERE ended IS NULL;
CREATE INDEX posts_by_turn ON posts (turn_id);
CREATE INDEX posts_by_answering ON posts (answering);
CREATE INDEX posts_by_draft ON posts (draft_id) WHERE draft_id IS NOT NULL;
CREATE INDEX posts_in_flight ON posts (id) WHERE state = 'sending';
CREATE INDEX bounced_drafts ON drafts (number) WHERE bounced;
CREATE INDEX messages_by_round ON messages (turn_id, round) WHERE round IS NOT NULL;
CREATE INDEX unseen_messages ON messages (kind, id) WHERE position IS NULL;
CREATE INDEX decisions_by_turn ON decisions (turn_id) WHERE turn_id IS NOT NULL;
CREATE INDEX current_summaries ON summaries (last_position) WHERE merged_into IS NULL;
CREATE INDEX entries_by_channel ON entries (channel_id, server_id, id, time, size);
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
CREATE INDEX outbox ON posts (id) WHERE state = 'queued';
PRAGMA user_version = 4;
