-- The default judge against people's ratings of one corpus. See docs/judging.md.
-- colloq judge.db -f benches/satisfaction.sql -p turns=fed/turns.csv -p dialogues=fed/dialogues.csv -p rating=overall
CALL import_corpus('rated', :turns, dialogues => :dialogues, contains_pii => false);
CALL judge('rated', rubric => 'satisfaction');
CALL validate_judge('rated', 'satisfaction', (SELECT dialogue, meta ->> :rating AS rating FROM dialogues WHERE corpus = 'rated'));
