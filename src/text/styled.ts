/** A role, not a colour: the screen's theme picks the colour, and plain output ignores it. */
export type Style =
  'muted' | 'strong' | 'selected' | 'accent' | 'title' | 'good' | 'warning' | 'bad' | 'alarm' | 'match';

/** A piece of text in one style. A bare string has the default style. */
export type StyledText = string | { readonly text: string; readonly style: Style };

export function styled(style: Style, text: string): StyledText {
  return { text, style };
}

export const muted = (text: string): StyledText => styled('muted', text);
export const strong = (text: string): StyledText => styled('strong', text);

export function textOf(piece: StyledText): string {
  return typeof piece === 'string' ? piece : piece.text;
}
