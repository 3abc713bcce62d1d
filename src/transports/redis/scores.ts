/** The reply of a command with WITHSCORES. */
export function withScores(reply: readonly string[]): { member: string; score: number }[] {
  const scored = [];
  for (let at = 0; at < reply.length; at += 2) {
    const score = reply[at + 1] ?? '';
    scored.push({
      member: reply[at] ?? '',
      score: Number(score.endsWith('inf') ? score.replace('inf', 'Infinity') : score),
    });
  }
  return scored;
}
