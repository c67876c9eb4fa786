-- Loads the users, tools, scenarios and checks. Run it in this directory.

-- Model-written chats. For your own logs: CALL import_corpus('logs', 'turns.csv');
CALL import_sample('logs', sample => 'support');

DELETE FROM tools WHERE tool_set = 'shop';
DELETE FROM scenarios WHERE scenario_set = 'shop';
DELETE FROM checks WHERE scenario_set = 'shop';
COPY tools FROM 'tools.json';
COPY scenarios FROM 'scenarios.csv';
.read checks.sql
