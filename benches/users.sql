-- The runs behind "Users of a bot" in docs/results.md. The bot at COLLOQ_BOT_URL answers as the
-- assistant in STAR's logs did in the most similar moment.
--
--   colloq users.db -f benches/users.sql -p directory=PATH/TO/chats
--   python benches/outside_detector.py users.db star_users private_users star_next halie_next writing_next
--   python benches/fact_recall.py users.db star_next
CREATE OR REPLACE COMMAND import_chats(name, path, contains_pii DEFAULT false) AS $$
CALL import_corpus(:name, :path || '/turns.csv', dialogues => :path || '/dialogues.csv', contains_pii => :contains_pii);
$$;
CALL import_chats('star', :directory || '/star');
CALL import_chats('private', :directory || '/star', contains_pii => true);
CALL import_chats('halie', :directory || '/halie');
CALL import_chats('writing', :directory || '/simarena_writing');

-- The detector scores private_users against the logs with these surrogates put in.
CALL audit_pii('private');
CREATE TABLE IF NOT EXISTS private_pii AS SELECT * FROM last_result;

-- The method was developed on STAR dialogues with even numbers, and on the others that seeds 2027 and 2029 pick.
CREATE TEMP TABLE measured AS SELECT dialogue FROM dialogues WHERE corpus = 'star' AND substr(dialogue, 6) % 2;
CREATE OR REPLACE COMMAND leave_out(seed) AS $$
CALL simulate('earlier', 'star', protocol => 'next_turn', dialogues => 96, seed => :seed,
    among => (SELECT * FROM measured), dry_run => true);
DELETE FROM measured WHERE dialogue IN (SELECT dialogue FROM last_result);
$$;
CALL leave_out(2027);
CALL leave_out(2029);

CALL simulate('star_users', 'star', target => 'bot:log', dialogues => 96, seed => 2031,
    among => (SELECT * FROM measured), replace => true);
CALL detect('star', 'star_users');
CALL simulate('private_users', 'private', target => 'bot:log', dialogues => 96, seed => 2031,
    among => (SELECT * FROM measured), replace => true);
CALL detect('private', 'private_users');

CALL simulate('star_next', 'star', protocol => 'next_turn', dialogues => 40, seed => 2032, among => (SELECT * FROM measured));
CALL detect('star', 'star_next');
CALL simulate('halie_next', 'halie', protocol => 'next_turn', dialogues => 32, seed => 2031,
    among => (SELECT dialogue FROM dialogues WHERE corpus = 'halie' AND rowid % 2));
CALL detect('halie', 'halie_next');
CALL simulate('writing_next', 'writing', protocol => 'next_turn', dialogues => 8, seed => 2031);
CALL detect('writing', 'writing_next');
