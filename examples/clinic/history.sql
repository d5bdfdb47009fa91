CREATE TABLE history (patient text NOT NULL, day date NOT NULL, note text NOT NULL);
INSERT INTO history VALUES
    ('P-101', '2025-03-14', 'otitis, treated with amoxicillin'),
    ('P-202', '2025-11-02', 'lymphoma diagnosed'),
    ('P-202', '2026-06-20', 'in remission after six cycles');
